"""What the gateway needs of an upstream. An MCP server and an HTTP API both give it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from sayso.formats import documents
from sayso.formats.strict_json import Object


class UpstreamFailed(Exception):
    """The upstream gave no usable answer. If the request was a call, it may have run.

    The message is whole sentences, which a model and an operator will read.
    """


class NotRun(UpstreamFailed):
    """The call surely did not run."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One thing that an upstream can do. All of it is pinned, and any change stops it."""

    name: str  # as the upstream spells it
    description: str | None
    input_schema: Object
    details: Object = field(default_factory=dict)  # what its kind needs to call it, as JSON


@dataclass(frozen=True)
class Listing:
    """An upstream's operations by name, and for each that cannot be offered, the reason."""

    operations: dict[str, Operation]
    unusable: dict[str, str] = field(default_factory=dict)


OnProgress = documents.OnProgress


class Upstream(Protocol):
    """Making one does no I/O and needs no event loop. It connects, and reconnects, when used.

    It is given the secrets of all upstreams, and hides them in any text that it cuts short, since
    `Relayer` could not find half of one.
    """

    may_resend: bool  # whether it acts once for each key, so that a call may be repeated

    @property
    def may_have_changed(self) -> bool:
        """Whether the last listing is in doubt, as after a reconnection or an announced change."""

    async def operations(self, names: Collection[str] | None = None) -> Listing:
        """List the operations as they are now, or raise `UpstreamFailed`, within a time limit.

        With `names`, the others may be left out. This runs before each approved call.
        """

    def request_line(self, operation: Operation, arguments: Object) -> str | None:
        """Return what a person must see beside the arguments, such as the method and the URL.

        It does no I/O. It raises `Refuse` for arguments that cannot be sent.
        """

    async def call(
        self, operation: Operation, arguments: Object, *, key: str | None, on_progress: OnProgress
    ) -> Object:
        """Send the call once, and return its answer as an MCP tool result, even if it is an error.

        `key` is the same each time that one approved call is sent. Raise `NotRun` only if the call
        surely did not run, and otherwise `UpstreamFailed`, at the latest after the `timeout`.
        """

    async def close(self) -> None: ...


def encoded_headers(headers: Mapping[str, str]) -> dict[bytes, bytes]:
    """Return the operator's headers as they are sent. A value from a CRLF file ends in a CR."""
    return {name.encode(): value.strip().encode() for name, value in headers.items()}
