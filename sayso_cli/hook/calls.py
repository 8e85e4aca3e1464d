"""Reading a tool call from a host's standard input."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from sayso_cli.hook.hosts import Host, Kind, Object

MAX_BYTES = 8 * 1024 * 1024

# The members of a shell call that say only why, where and for how long its command runs.
_ORDINARY = {
    *("command", "description", "cwd", "directory", "dir_path", "working_directory"),
    *("timeout", "initial_wait", "mode", "run_in_background", "is_background"),
}


class Unusable(Exception):
    """The hook's options or input cannot be used. The message names the cause."""


class Call(NamedTuple):
    session: str
    directory: str
    tool: str
    kind: Kind
    input: Any
    server: str | None  # the MCP server's name, if the host gives that apart from the tool's

    @property
    def command(self) -> str | None:
        """The text of a shell command, if the call has one."""
        match self.kind, self.input:
            case "shell", {"command": str(command)}:
                return command
        return None

    @property
    def extras(self) -> list[Any]:
        """What a shell call has set beside its command that may change what the command does."""
        members = self.input if isinstance(self.input, dict) else {}
        return [value for name, value in members.items() if value and name not in _ORDINARY]


def _loads(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Object:
    if len(members := dict(pairs)) != len(pairs):
        raise Unusable("The hook's input repeats a member name.")
    return members


def read(host: Host, raw: bytes, loads: Callable[[str], Any] = _loads) -> Call:
    """Return the call in a host's input, or raise `Unusable` unless it is all there."""
    if len(raw) > MAX_BYTES:
        raise Unusable(f"The hook's input is larger than {MAX_BYTES} bytes.")
    try:
        sent = loads(raw.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise Unusable("The hook's input is not JSON in UTF-8, or is past its limits.") from None
    if not isinstance(sent, dict):
        raise Unusable("The hook's input is not a JSON object.")
    if sent.get("hook_event_name") != host.event:
        expected = f"the hook_event_name {host.event}" if host.event else "no hook_event_name"
        raise Unusable(
            f"The hook's input is not what {host.name} sends before a tool call, with {expected}."
        )
    if host.input_member not in sent:
        raise Unusable(f"The hook's input has no {host.input_member}.")
    tool, server = _text(sent, host.tool_member), _server(sent)
    return Call(
        session=_text(sent, host.session_member),
        directory=_directory(sent),
        tool=tool,
        kind="other" if server else host.kind_of(tool),  # a server may use a built-in's name
        input=_unwrapped(sent[host.input_member], loads),
        server=server,
    )


def _text(sent: Object, name: str) -> str:
    if not isinstance(value := sent.get(name), str) or not value:
        raise Unusable(f"The hook's input has no {name}.")
    return value


def _server(sent: Object) -> str | None:
    """Return only the name from Gemini's `mcp_context`, since the rest may hold a secret."""
    if (context := sent.get("mcp_context")) is None:
        return None
    return _text(context if isinstance(context, dict) else {}, "server_name")


def _directory(sent: Object) -> str:
    match sent:
        case {"workspace_roots": [str(root), *_]} if not sent.get("cwd"):  # as Cursor sends it
            return root
    return _text(sent, "cwd")


def _unwrapped(given: Any, loads: Callable[[str], Any]) -> Any:
    """Return a tool's input. Copilot and Cursor may send an object as JSON text."""
    if not (isinstance(given, str) and given.lstrip().startswith("{")):
        return given
    try:
        return loads(given)
    except (ValueError, RecursionError):
        raise Unusable("The tool's input is not JSON, or is past its limits.") from None
