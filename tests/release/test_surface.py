"""What users' programs rely on. A line may be added here, and never changed or taken away."""

import re
from datetime import timedelta
from pathlib import Path

from authz_server import health
from authz_server.metrics import Metrics
from authz_server.oauth import routes as oauth
from authz_server.policy.rules import Policy, Rule
from consent_ui import routes as consent
from sayso.guard import Caller, Guard, Limit
from sayso.guard.core import headers
from sayso.guard.core.hooks import pseudonym
from sayso.guard.guard import _Keywords
from sayso.ids import identity_key
from tests.release import surface
from tests.support import ROOT, connectors
from tests.support.adopter import adopt

HERE = Path(__file__).parent
SNAPSHOT = (HERE / "surface.txt").read_text().splitlines()
DOCS = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
FLAGS_THAT_ONLY_HELP_EXPLAINS = {
    *("--comment", "--limit", "--listen", "--log-level", "--message", "--strict", "--version"),
}


def test_names_commands_keys_and_errors_are_those_of_the_snapshot():
    assert list(surface.lines()) == SNAPSHOT


def test_the_docs_name_each_of_them_and_help_explains_each_flag():
    def name_in(line):
        kind, rest = line.split(" ", 1)
        path = rest.split()[0] if kind in ("problem", "error") else rest.partition("(")[0]
        return re.split("[. ]", path.strip())[-1]

    listed = [line for line in SNAPSHOT if not line.startswith(" ")]
    flags = {flag for line in SNAPSHOT for flag in re.findall(r" (--[\w-]+)", line)}
    flags -= FLAGS_THAT_ONLY_HELP_EXPLAINS

    assert [it for it in sorted(flags) if not re.search(rf"{it}(?![\w-])", DOCS)] == []
    assert [it for it in listed if not re.search(rf"\b{name_in(it)}\b", DOCS)] == []
    assert list(flags_without_help(surface.main, "sayso")) == []


def flags_without_help(command, path):
    flags = [it for it in command.params if it.param_type_name == "option"]
    yield from (f"{path} {it.name}" for it in flags if not it.help)
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from flags_without_help(command.get_command(None, name), f"{path} {name}")


def test_from_env_takes_every_option_of_the_guard():
    given = {"issuer", "resource", "key", "sessions", "return"}
    assert _Keywords.__annotations__.keys() == Guard.__init__.__annotations__.keys() - given


def test_routes_and_metrics_are_those_of_the_snapshot(world):
    world.restart_server(connectors.ON)
    server, guard = world.server, adopt(world)
    paths = world.http.get(f"{world.resource}/openapi.json").json()["paths"]
    served = [
        *(f"server {it.path}" for part in (oauth, health, consent) for it in part.routes(server)),
        *(f"guard {path}" for path in guard._routes._published),
        *(f"guard {method.upper()} {path}" for path in paths for method in paths[path]),
        *(f"metric {it.name}" for it in Metrics(server)._registry.collect() if "sayso" in it.name),
    ]

    assert served == (HERE / "routes.txt").read_text().splitlines()


def test_hashes_that_are_stored_or_signed_keep_their_values(world, agent):
    """Were one to change, an upgrade would void approvals, forget keys or empty a limit."""
    person = {"iss": "https://login.example", "sub": "ana"}
    caller = Caller(client_id="agent", tenant="acme", on_behalf_of=person)
    rule = {"when": {"total": {"above": "1000.00 EUR"}, "kind": {"one_of": ["a", 1]}}, "role": "r"}
    adopt(world, {"limits": [Limit("1000.00 MXN", of="total", window=timedelta(days=1))]})
    agent.propose(key="k")
    [row] = world.sql("api", "SELECT * FROM sayso_proposals, sayso_reservations")

    values = [
        Policy("refund", [Rule.model_validate(rule)]).version,
        world.guard._runtime.actions["purchase"].policy,
        identity_key(*person.values()),
        pseudonym(person),
        headers.key_hash("execute", caller, "k"),
        *(row[name] for name in ("key_hash", "request_hash", "wish_hash", "bucket")),
    ]

    assert [each[-8:] for each in values] == [
        "744c4573",
        "561dd323",
        "75a5305f",
        "84c44b5b",
        "4f755a0c",
        "17d7015c",
        "86d56663",
        "a279060f",
        "ab681eaa",
    ]
