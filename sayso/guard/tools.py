"""Calling a tool: a route that needs a scope and no approval."""

import re
from typing import Any

from starlette.responses import JSONResponse, Response

from sayso import web
from sayso.errors import Invalid
from sayso.guard.declarations import Tool, invalid, validated
from sayso.guard.endpoint import Call
from sayso.guard.hooks import as_json
from sayso.guard.store import Step
from sayso.problems import Problem
from sayso.strict_json import Object


async def call_tool(tool: Tool, call: Call) -> Response:
    call.require_scope(tool.scope)
    in_query = tool.method in ("GET", "DELETE")
    given, in_path = _query(call) if in_query else call.json(), call.request.path_params
    if repeated := given.keys() & in_path.keys():
        raise invalid(((name,), "This is already in the path") for name in repeated)
    values = {**given, **{name: _typed(tool, name, text) for name, text in in_path.items()}}
    args = validated(tool.model, values, from_text=in_query)

    def run(step: Step) -> Any:
        result = as_json(step.call_hook(tool.function, args, call.caller))
        step.audit(tool.name, "ok")
        return result

    return JSONResponse(await call.step(run))


def _typed(tool: Tool, name: str, text: str) -> str | int:
    """A path holds only text, which strict validation would not take for an integer."""
    is_integer = getattr(tool.model.model_fields.get(name), "annotation", None) is int
    return int(text) if is_integer and re.fullmatch("-?[0-9]{1,18}", text) else text


def _query(call: Call) -> Object:
    try:
        return web.parse_form(call.request.scope["query_string"])
    except Invalid as fault:
        raise Problem("invalid-request", str(fault)) from None
