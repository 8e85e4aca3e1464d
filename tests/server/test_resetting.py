"""A reset leaves nothing of the lost phone, not even what it was doing at that moment."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from authz_server.directory import passwords, people
from sayso.errors import Invalid
from tests.support.authenticator import Authenticator, enrolled
from tests.support.threads import until

pytestmark = pytest.mark.both_databases


def reset(world, username):
    assert world.command("people", "reset", username).exit_code == 0


def test_a_password_that_was_being_checked_starts_no_session(world, monkeypatch):
    verify = passwords._verify

    def slowly(*given):
        reset(world, "ana")
        return verify(*given)

    monkeypatch.setattr(passwords, "_verify", slowly)

    assert world.visitor("ana").sign_in().status_code == 401
    assert world.sql("server", "SELECT id FROM sessions") == []


@pytest.mark.postgresql
def test_a_vote_that_was_being_cast_is_taken_back(world, agent):
    purchase, ana = agent.pending(), world.person("ana")
    with ThreadPoolExecutor(2) as pool, world.holding("SELECT 1 FROM approvals FOR UPDATE"):
        pool.submit(ana.post, purchase, "approve")
        until(lambda: world.waiting_for_locks() == 1)
        pool.submit(reset, world, "ana")
        until(lambda: world.waiting_for_locks() == 2)

    assert agent.state(purchase) == "revoked"


@pytest.mark.postgresql
def test_a_vote_that_waited_for_the_reset_is_not_cast(world, agent):
    purchase, ana = agent.pending(), world.person("ana")
    with ThreadPoolExecutor(2) as pool, world.holding("SELECT 1 FROM people FOR UPDATE"):
        pool.submit(reset, world, "ana")
        until(lambda: world.waiting_for_locks() == 1)
        pool.submit(ana.post, purchase, "approve")
        until(lambda: world.waiting_for_locks() == 2)

    assert agent.state(purchase) == "pending"


@pytest.mark.postgresql
def test_a_passkey_that_was_being_enrolled_is_removed(world):
    old, new = enrolled(world, "ana"), Authenticator(world, world.visitor("ana"))
    link = str(old.post("invitations", **old.sign("vouch")).url)
    with ThreadPoolExecutor(2) as pool, world.holding("LOCK audit IN EXCLUSIVE MODE"):
        pool.submit(new.enrol, link)
        until(lambda: world.waiting_for_locks() == 1)
        pool.submit(reset, world, "ana")
        until(lambda: world.waiting_for_locks() == 2)

    kept = world.sql("server", "SELECT removed_at FROM passkeys")
    assert [bool(row["removed_at"]) for row in kept] == [True, True]


def test_an_erased_persons_username_is_not_given_to_another(world):
    with world.operator() as tx:
        people.erase(tx, people.by_username(tx, "carla").id)
        with pytest.raises(Invalid, match="erased"):
            people.add(tx, "Carla", tenant="acme", name="Another")


@pytest.mark.postgresql
def test_a_passkey_sign_in_that_meets_a_disabling_leaves_no_session(world):
    phone = enrolled(world, "ana")
    phone.browser = world.visitor("ana")
    form = {"csrf_token": phone.csrf_token, **phone.sign("sign-in")}

    with ThreadPoolExecutor() as pool, world.operator() as tx:
        people.set_disabled(tx, world.person_id("ana"), True)
        answer = pool.submit(phone.browser.http.post, f"{world.issuer}/consent/login", data=form)
        until(lambda: answer.done() or world.waiting_for_locks())

    assert answer.result().status_code == 403 and not world.sql("server", "SELECT id FROM sessions")
