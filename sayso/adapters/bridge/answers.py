"""What the bridge tells a model.

Some hosts show a model only a result's text, and others only its structured content. So all that
the bridge says is in both. In the structured content it is the first member, `detail`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from mcp_types import CallToolResult, TextContent

from sayso.agent import AgentError, Offer, Outcome
from sayso.agent.outcome import comment_for_model
from sayso.formats import mcp_results
from sayso.formats.documents import REPEAT_AFTER
from sayso.formats.strict_json import Object

Request = Literal["call", "wait", "cancel"]  # what the model did

# These open the answer about an execution that had ended before this request came.
_HAD_ENDED: dict[Request, str] = {
    "call": "Not run now. The same call was made earlier, and what follows is its answer.",
    "wait": "This is the answer of the call that you were waiting for. Waiting ran nothing more.",
    "cancel": "Not taken back. The call had already been made, and what follows is its answer.",
}


def of_outcome(action: str, outcome: Outcome, request: Request) -> CallToolResult:
    """Return an outcome as a tool result. An upstream's result keeps its own form."""
    notes = _notes_if_it_had_ended(outcome, request)
    if relayed := mcp_results.relayed(outcome.result):
        if outcome.comment:
            notes.append(f"A person approved this call.{comment_for_model(outcome)}")
        return _with_notes(relayed, "\n".join(notes), outcome, request) if notes else relayed
    lines = [*notes, in_words(action, outcome)]
    is_error = outcome.status in ("refused", "unconfirmed")
    return _saying("\n".join(lines), _members_of(outcome), is_error=is_error)


def in_words(action: str, outcome: Outcome) -> str:
    said, proposal_id = outcome.for_model(), outcome.proposal_id
    if outcome.status != "pending":
        return said
    return f'{said}\nThen call sayso_wait with tool "{action}" and proposal_id "{proposal_id}".'


def of_error(error: AgentError) -> CallToolResult:
    members = _without_words(error.problem) | {"reason": error.reason}
    return _saying(error.for_model(), members, is_error=True)


def of_timeout(offer: Offer | None) -> CallToolResult:
    text = "Wait. There was no answer in time. Repeat the same call to learn how it ended."
    if offer and offer.risk == "reversible_write":  # a repeat would have another key
        text = "Stop. There was no answer, and it may have been done. Do not repeat it."
    return _saying(text, {"status": "unconfirmed"}, is_error=True)


def of_status(names: Iterable[str]) -> CallToolResult:
    text = (
        f"The API answers, and offers: {', '.join(names) or 'nothing'}. "
        "If you do not see those tools, ask the user to reconnect this server."
    )
    return _saying(text, {}, is_error=False)


def _notes_if_it_had_ended(outcome: Outcome, request: Request) -> list[str]:
    if not outcome.is_repeat or outcome.status not in ("done", "refused"):
        return []
    again = f'If it is meant to be done once more, add {REPEAT_AFTER}: "{outcome.proposal_id}".'
    return [_HAD_ENDED[request], *([again] if request == "call" else [])]


def _with_notes(
    relayed: CallToolResult, notes: str, outcome: Outcome, request: Request
) -> CallToolResult:
    """Put our notes before an upstream's result, whose structured content moves down a level."""
    texts = [each.text for each in relayed.content if isinstance(each, TextContent)]
    content = [TextContent(text=notes), *relayed.content]
    if relayed.structured_content is None and len(texts) < len(relayed.content):
        # A host that prefers structured content would drop the upstream's image or file for it.
        return CallToolResult(content=content, is_error=relayed.is_error)
    name = "earlier_result" if outcome.is_repeat and request != "wait" else "result"
    result = "\n".join(texts) if relayed.structured_content is None else relayed.structured_content
    members = {it: value for it, value in _members_of(outcome).items() if it != "result"}
    structured = {"detail": notes, **members, name: result}
    return CallToolResult(content=content, structured_content=structured, is_error=relayed.is_error)


def _saying(text: str, members: Object, *, is_error: bool) -> CallToolResult:
    return mcp_results.of_text(text, {"detail": text, **members}, is_error=is_error)


def _members_of(outcome: Outcome) -> Object:
    members = _without_words(vars(outcome)) | {"problem": _without_words(outcome.problem)}
    return {name: value for name, value in members.items() if value not in (None, {})}


def _without_words(members: Mapping[str, Any]) -> Object:
    """Leave out advice to programs, which would contradict what the model is told."""
    return {name: it for name, it in members.items() if name not in ("detail", "error_description")}
