"""While a new configuration is rolled out, a replica with the older one undoes nothing."""

from contextlib import suppress

import pytest

from authz_server import config as configuration
from authz_server.approvals import asking, lifecycle
from authz_server.server import Server
from consent_ui.app import create_app
from sayso import web
from sayso.formats import local
from tests.support import configs, connectors
from tests.support.configs import API_LOSES_PURCHASES, small_purchases
from tests.support.local import LocalClient, local_type
from tests.support.wire import ABSENT, error, ok

UNAVAILABLE = (503, "temporarily_unavailable")


def config_with(world, change):
    path = configs.write(world.folder.path / "other.toml", configs.merged(world.settings, change))
    return configuration.load(path, world.environment)


def replica_with(world, change):
    """Start another replica, with a change to the file that the world's server has."""
    replica = Server(config_with(world, change), world.clock)
    world.callback(lambda: world.run(replica.close()))
    world.run(replica.sweep())
    return replica


def tokens_from(world, replica):
    return world.intercepting("server", "/oauth/token", lambda _, *it: create_app(replica)(*it))


def votes_needed(world):
    return [row["votes_needed"] for row in world.sql("server", "SELECT * FROM approvals")]


@pytest.mark.parametrize(
    "older", [small_purchases(count=2), API_LOSES_PURCHASES], ids=["stricter", "unregistered"]
)
def test_an_older_replica_does_not_revoke_what_a_newer_one_approved(world, agent, older):
    replica = replica_with(world, older)
    purchase = agent.approved()

    with tokens_from(world, replica):
        assert error(agent.poll(purchase.request)) == UNAVAILABLE
    world.run(replica.sweep())

    ok(agent.poll(purchase.request))


@pytest.mark.both_databases
def test_an_older_replica_does_not_weaken_an_approval_from_before_it_started(world, agent):
    purchase = agent.pending()
    replica = replica_with(world, {})
    world.restart_server(small_purchases(count=2))
    world.run(world.server.sweep())

    with tokens_from(world, replica):
        assert error(agent.poll(purchase.request)) == UNAVAILABLE
    world.run(replica.sweep())

    assert votes_needed(world) == [2]


def test_an_older_replica_does_not_revoke_the_vote_of_a_provider_that_it_does_not_know(
    world, agent
):
    replica = replica_with(world, {})
    provider = {"name": "Staff", "issuer": "https://login.example", "tenant": "acme"}
    provider |= {"client_id": "sayso", "client_secret": "x", "roles": {"buyers": ["purchasing"]}}
    world.restart_server(providers={"staff": provider})
    granted = "UPDATE roles SET granted_by = 'https://login.example', granted_at = :now"
    world.sql("server", granted, now=int(world.clock()))
    purchase = agent.approved()

    with tokens_from(world, replica):
        assert error(agent.poll(purchase.request)) == UNAVAILABLE

    ok(agent.poll(purchase.request))


@pytest.mark.both_databases
def test_a_newer_replica_takes_over_what_an_older_one_wrote_meanwhile(world, agent):
    world.run(world.server.sweep())
    newer = replica_with(world, small_purchases(count=2))
    polled, _ = agent.pending(1), agent.pending(2)

    with tokens_from(world, newer):
        assert error(agent.poll(polled.request)) == (400, "authorization_pending")
    world.run(newer.sweep())

    assert votes_needed(world) == [2, 2]


def test_restarting_with_the_older_file_does_not_make_it_the_newer(world, agent):
    purchase = agent.pending()
    replica_with(world, small_purchases(count=2))

    world.restart_server()
    world.run(world.server.sweep())

    assert error(agent.poll(purchase.request)) == UNAVAILABLE
    assert votes_needed(world) == [2]


@pytest.mark.both_databases
def test_a_rollback_takes_effect_once_the_newer_file_is_out_of_use(world, agent):
    agent.pending()
    newer = replica_with(world, small_purchases(count=2))
    world.run(newer.close())
    world.run(world.server.sweep())
    assert votes_needed(world) == [2]  # it never read its file again, so nobody has rolled back

    world.reload_server()
    world.run(world.server.sweep())

    assert votes_needed(world) == [1]


@pytest.mark.both_databases
def test_an_approval_opened_during_a_reload_comes_under_the_new_policy(world, agent, monkeypatch):
    proposal, lock_and_load = ok(agent.propose(), 201), asking.lock_and_load

    def reload_first(tx, revision):
        world.reload_server(small_purchases(count=2))
        return lock_and_load(tx, revision)

    monkeypatch.setattr(asking, "lock_and_load", reload_first)
    request = ok(agent.ask(proposal))

    assert error(agent.poll(request)) == (400, "authorization_pending")
    assert votes_needed(world) == [2]


@pytest.mark.parametrize(
    "step", [(web, "read_body"), (local.Details, "read")], ids=lambda it: it[1]
)
def test_a_type_that_a_reload_removes_during_an_ask_is_refused(world, monkeypatch, step):
    world.restart_server(local_type("deploy"))
    take_step = getattr(*step)

    def reload_first(*given):
        world.reload_server(types={"deploy": ABSENT}, **configs.restock_agent(types=ABSENT))
        return take_step(*given)

    monkeypatch.setattr(*step, reload_first)
    answer = LocalClient(world).states()

    assert error(answer) == (403, "access_denied") and "has just been removed" in answer.text
    assert world.prompts() == 0


@pytest.mark.parametrize("interruption", ["reload", "failure"])
def test_a_policy_that_one_sweep_missed_is_applied_by_the_next(
    world, agent, monkeypatch, interruption
):
    agent.pending()
    stricter = small_purchases(count=2)

    def interrupted(tx, **_):
        world.reload_server(stricter) if interruption == "reload" else 1 / 0
        return 0

    if interruption == "failure":
        world.reload_server(stricter)
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr(lifecycle, "expire_or_revoke_batch", interrupted)
        world.run(world.server.sweep())
    assert votes_needed(world) == [1]

    world.run(world.server.sweep())

    assert votes_needed(world) == [2]


def test_an_older_replica_neither_refuses_nor_ends_a_connection_that_a_newer_allows(world):
    world.restart_server(connectors.ON, connectors.settings(redirect_hosts=["localhost"]))
    replica = replica_with(world, {})
    world.restart_server(connectors.ON)
    host = connectors.connect(world)

    with tokens_from(world, replica):
        assert error(host.refresh()) == UNAVAILABLE
    for _ in range(2):
        world.run(replica.sweep())

    ok(host.refresh())
