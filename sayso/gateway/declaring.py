"""Declaring an upstream's tools to the guard: those that pass, and those that need approval."""

from collections.abc import Sequence
from functools import partial

from sayso import ConfigError
from sayso.formats.documents import OnProgress
from sayso.formats.strict_json import Object
from sayso.gateway import schemas, terms
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.describing import Describer
from sayso.gateway.pass_when import PassWhen
from sayso.gateway.relaying import CHECK_WITHIN, Relayer
from sayso.gateway.upstreams.interface import Operation, UpstreamFailed
from sayso.guard import Caller, Draft, Guard, Run
from sayso.guard.core.declarations import NoResult, Relay, RelayedHooks
from sayso.guard.core.effects import DEFAULT_ATTEMPTS
from sayso.terminal import printable

# Only a connected person has a session here. Like the gateway's other callers they are held to
# `calls_per_minute`, and not to the low defaults that are meant for a shop's customers.
CALLS_PER_SESSION = 1_000_000


def pass_through(guard: Guard, relayer: Relayer, tool: Operation, name: str, version: str) -> None:
    send = partial(relayer.pass_through, tool.name)
    relay = Relay(tool.description or "", schemas.reader(tool.input_schema), send)
    read(guard, relayer, name, version, relay)


def read(guard: Guard, relayer: Relayer, name: str, version: str, relay: Relay) -> None:
    declare = guard.tool(
        name,
        relay.reader.schema(),
        risk="personal_read",
        needs_person=False,
        calls_per_session=CALLS_PER_SESSION,
        method="POST",
        path=f"/tools/{name}",
        scope=relayer.settings.scope,
        version=version,
    )
    declare(relay)


def hold_for_approval(
    guard: Guard,
    relayer: Relayer,
    tool: Operation,
    name: str,
    version: str,
    former: Sequence[str],
) -> None:
    upstream, may_resend = relayer.settings, relayer.upstream.may_resend
    describer, pass_when = checked_settings(upstream, tool)

    @guard.action(
        name,
        tool.input_schema,
        scope=upstream.scope,
        version=version,
        calls_per_session=CALLS_PER_SESSION,
        deduplicated=may_resend,
        # If a call can be neither looked up nor resent, a person is told at once.
        max_attempts=DEFAULT_ATTEMPTS if may_resend else 1,
        proposals_path=f"/actions/{name}/proposals",
        executions_path=f"/actions/{name}/calls",
    )
    class Call(RelayedHooks):
        __doc__ = tool.description
        reader, former_versions = schemas.reader(tool.input_schema), former
        seconds, may_pass = upstream.timeout + CHECK_WITHIN + 1, pass_when is not None

        def passes(self, args: Object) -> bool:
            return pass_when is not None and pass_when.allows(args)

        def describe(self, _db: object, args: Object, _caller: Caller) -> Draft:
            relayer.check_tool_is_unchanged(tool.name)
            return describer.draft(args, relayer.request_line(tool.name, args))

        def apply(self, _db: object, _run: Run) -> None:
            """Write nothing: the whole effect is at the upstream."""

        async def send(self, run: Run, on_progress: OnProgress) -> Object:
            arguments = terms.arguments_in(run.terms)
            try:
                return await relayer.send_once(tool.name, arguments, run.id, on_progress)
            except UpstreamFailed as failure:
                raise NoResult(str(failure)) from None


def checked_settings(
    upstream: UpstreamSettings, tool: Operation
) -> tuple[Describer, PassWhen | None]:
    """Return how a call is shown and when it passes, or raise `ConfigError` if the tool differs."""
    if pass_when := upstream.settings_of(tool.name).pass_when:
        try:
            pass_when.check_against(tool.input_schema)
        except ValueError as fault:
            where = f"{upstream.key}.tools.{tool.name}.pass_when"
            raise ConfigError(printable(f"{where}: {fault}")) from None
    return Describer(upstream, tool), pass_when
