"""Calling a tool: a route that needs a permission and no approval."""

import json
import re
from typing import Any

from sqlalchemy import insert, select

from sayso.errors import Invalid
from sayso.formats import strict_json
from sayso.formats.documents import JSON_ARGUMENTS
from sayso.formats.problems import Problem
from sayso.formats.strict_json import Object
from sayso.guard.core import admission, headers
from sayso.guard.core.arguments import invalid
from sayso.guard.core.declarations import Relay, Tool
from sayso.guard.core.hooks import as_json
from sayso.guard.core.http import Answer
from sayso.guard.core.operations.relay_call import relay_call
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.tables import tool_results
from sayso.guard.core.transaction import Replayed, Transaction
from sayso.ids import digest
from sayso.storage.locks import lock

RESULT_KEPT = 7 * 86400


async def call_tool(tool: Tool, request: GuardRequest) -> Answer:
    request.require_permission(tool)
    if tool.risk.logs_person:
        request.audit_context.object_id = "/".join(request.http.path_params.values()) or None
    if not tool.risk.writes:
        return await _read(tool, request)
    try:
        return Answer(await _write(tool, request))
    except Replayed as earlier:
        return Answer(earlier.result, headers=dict(headers.REPLAYED))


async def _read(tool: Tool, request: GuardRequest) -> Answer:
    values = _values(tool, request)
    args = _arguments(tool, request, values)

    def count(tx: Transaction) -> None:
        admission.lock_and_check_session(tx, request.admission, tool)
        detail = tool.function.audit_detail(args) if isinstance(tool.function, Relay) else None
        _count_and_audit(tx, tool, request, detail)

    if isinstance(tool.function, Relay):
        return await relay_call(tool, tool.function, request, values, args, count)
    # The function's transaction takes no lock and is rolled back. Its result is sent only once
    # the audit row has committed.
    result = await request.transact(lambda tx: _run(tx, tool, request, args), read_only=True)
    await request.transact(count)
    return Answer(result)


async def _write(tool: Tool, request: GuardRequest) -> str:
    if not (key := request.idempotency_key()) and tool.needs_key:
        raise Problem("idempotency-key-missing")
    values = _values(tool, request)
    key_hash = headers.key_hash(f"call {tool.name}", request.caller, key) if key else None

    def write(tx: Transaction) -> str:
        if key_hash:
            _replay_if_key_was_used(tx, tool, key_hash, values)
        args = _arguments(tool, request, values)
        admission.lock_and_check_session(tx, request.admission, tool)
        if tool.shadow:
            raise Problem("shadow-mode")
        result = _run(tx, tool, request, args)
        if key_hash:
            _store_result(tx, key_hash, values, result)
        _count_and_audit(tx, tool, request)
        return result

    return await request.transact(write)


def _run(tx: Transaction, tool: Tool, request: GuardRequest, args: Any) -> str:
    """Call the function, and return JSON text, so that a bad result fails before the commit."""
    if isinstance(tool.function, Relay):
        raise TypeError("Only a read can be relayed.")
    result = tx.hooks.call(tool.function, args, request.caller, timeout=tool.timeout)
    return json.dumps(as_json(result), allow_nan=False)


def _count_and_audit(
    tx: Transaction, tool: Tool, request: GuardRequest, detail: str | None = None
) -> None:
    admission.count_in_session(tx, request.admission, tool)
    tx.audit(f"{tool.name}.call", "ok", detail)


def _replay_if_key_was_used(tx: Transaction, tool: Tool, key_hash: str, values: Object) -> None:
    lock(tx.db, "key", key_hash)
    if earlier := tx.db.execute(select(tool_results).filter_by(key_hash=key_hash)).first():
        if earlier.request_hash != digest(values):
            raise Problem("idempotency-key-reused")
        tx.audit(f"{tool.name}.call", "replayed")
        raise Replayed(earlier.result)


def _store_result(tx: Transaction, key_hash: str, values: Object, result: str) -> None:
    row = {"key_hash": key_hash, "request_hash": digest(values), "result": result}
    tx.db.execute(insert(tool_results), {**row, "expires_at": int(tx.now) + RESULT_KEPT})


def _values(tool: Tool, request: GuardRequest) -> Object:
    """Gather the unvalidated arguments from the path, and from the query or the body."""
    if request.arguments is not None:
        return request.json()
    given = _from_query(tool, request) if tool.takes_query else request.json()
    in_path = request.http.path_params
    if not tool.takes_query and request.query():
        raise Problem("invalid-request", "Send the arguments in the body, not the query.")
    if repeated := given.keys() & in_path.keys():
        raise invalid(((name,), "This is already in the path") for name in repeated)
    return {**given, **{name: _typed(tool, name, text) for name, text in in_path.items()}}


def _from_query(tool: Tool, request: GuardRequest) -> Object:
    query = request.query()
    if not _has_json_in_query(tool, request):
        return query
    if len(query) > 1:
        raise Problem("invalid-request", f"Send no other parameter beside {JSON_ARGUMENTS}.")
    try:
        return strict_json.load_object(query[JSON_ARGUMENTS], JSON_ARGUMENTS)
    except Invalid as fault:
        raise Problem("invalid-request", str(fault)) from None


def _has_json_in_query(tool: Tool, request: GuardRequest) -> bool:
    return bool(tool.needs_json) and JSON_ARGUMENTS in request.query()


def _arguments(tool: Tool, request: GuardRequest, values: Object) -> Any:
    is_query = tool.takes_query and request.arguments is None
    is_text = is_query and not _has_json_in_query(tool, request)
    return tool.arguments.read(values, from_text=is_text)


def _typed(tool: Tool, name: str, text: str) -> Any:
    """Convert a path parameter that is declared an integer: strict validation refuses text."""
    is_integer = tool.fields[name].get("type") == "integer"
    return int(text) if is_integer and re.fullmatch("-?[0-9]{1,18}", text) else text
