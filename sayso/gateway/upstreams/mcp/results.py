"""Making a tool's result one that any host can take, with as much in it as can be given."""

import base64
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic import TypeAdapter

from sayso.errors import Invalid
from sayso.formats import exact_json
from sayso.formats.strict_json import Object

MAX_BYTES = 4 * 1024 * 1024  # of JSON. An approved call's result is stored.
MAX_BLOCKS = 1000
_ROOM_FOR_NOTE = 4096  # and for the commas between blocks

_STRUCTURED = "structuredContent"
MEMBERS = ("content", _STRUCTURED, "isError")  # those of a result that are passed on
_OTHER_MEMBERS = (*MEMBERS, "_meta", "resultType")
_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


def text(words: str) -> Object:
    return {"type": "text", "text": words}


def error(words: str) -> Object:
    return {"content": [text(words)], "isError": True}


def unreadable(fault: str) -> Object:
    """Return what a model is told in the place of a result that came, but could not be read."""
    said = (
        f"The tool was called once, and answered. Its answer {fault}, so nothing of it can be "
        "passed on. Do not repeat the call to get it. Check its effect, or ask for less."
    )
    return {"content": [text(said)], "isError": False}


def mended(result: Object) -> Object:
    """Return the members of a result that are passed on. What is not valid MCP becomes text."""
    result = exact_json.nearest(result, exact_json.MAX_DEPTH)  # Python's servers write NaN
    content, structured = result.get("content"), result.get(_STRUCTURED)
    if content is None and structured is None:
        content = {name: it for name, it in result.items() if name not in _OTHER_MEMBERS} or None
    given = content if isinstance(content, list) else [] if content is None else [content]
    blocks = [_block(each) for each in given[:MAX_BLOCKS]]
    if len(given) > MAX_BLOCKS:
        blocks.append(text(f"{len(given) - MAX_BLOCKS} more parts of the answer are left out."))
    answer = {"content": blocks, "isError": result.get("isError") not in (None, False, "false")}
    if isinstance(structured, dict):
        answer[_STRUCTURED] = structured
    elif structured is not None and not blocks:  # hosts before 2026-07-28 take only an object
        blocks.append(text(_as_text(_exact(structured))))
    return answer


def with_exact_values(answer: Object) -> Object:
    """Undo the escapes in which the structured content crossed the SDK."""
    return {name: _exact(it) if name == _STRUCTURED else it for name, it in answer.items()}


def fitted(answer: Object, hide_secrets: Callable[[Object], Object]) -> Object:
    """Return the answer whole if it fits, and otherwise the parts that do, after a note."""
    if (size := _size(answer)) <= MAX_BYTES:
        return answer
    answer = hide_secrets(answer)  # half of a secret would not be found later
    blocks = answer["content"] or [text(_as_text(answer.get(_STRUCTURED)))]
    room, kept, losses = MAX_BYTES - _ROOM_FOR_NOTE, [], []
    for block in blocks:
        if _size(block) > room and (cut := _cut(block, room)):
            block, losses = cut, ["a text is cut short"]
        if (needed := _size(block)) <= room:
            kept.append(block)
            room -= needed
    if len(kept) < len(blocks):
        losses.append(f"{len(blocks) - len(kept)} of its {len(blocks)} parts are left out")
    if _STRUCTURED in answer:
        losses.append("its structured content is left out")
    note = (
        f"The call was made once, and answered. The answer is too large ({size / 2**20:.1f} MiB, "
        f"and the limit is {MAX_BYTES >> 20}), so {', and '.join(losses) or 'it is shortened'}. "
        "Repeating the call would give no more."
    )
    return {"content": [text(note), *kept], "isError": answer["isError"]}


def _block(given: Any) -> Object:
    with suppress(ValueError):
        block = _BLOCK.validate_python(given, by_name=False)
        written: Object = _BLOCK.dump_python(block, mode="json", by_alias=True, exclude_none=True)
        # A host refuses the whole result for one image that is not base64.
        encoded = written.get("data") or written.get("resource", {}).get("blob", "")
        base64.b64decode("".join(encoded.split()), validate=True)
        return written
    match given:
        case {"text": str(words)}:
            return text(words)
        case {"data": str()} | {"resource": {"blob": str()}}:
            return text("A binary part of the answer is malformed, and is left out.")
    return text(_as_text(given))


def _cut(block: Object, room: int) -> Object | None:
    """Return the start of a block's text, within `room` bytes, or None if there is none."""
    words = (block.get("text") or block.get("resource", {}).get("text", ""))[: max(room, 0)]
    while words and (size := _size(text(words))) > room:
        words = words[: len(words) * room // size]
    return text(words) if words else None


def _exact(value: Any) -> Any:
    with suppress(Invalid):  # a message that had to be mended was not escaped
        return exact_json.unescape(value)
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else exact_json.dumps(exact_json.nearest(value))


def _size(value: Object) -> int:
    return len(exact_json.dumps(value).encode())
