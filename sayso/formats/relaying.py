"""How another MCP server's answer travels inside a result of ours, to be handed on as it is."""

from sayso.formats.strict_json import Object

_MEMBER = "mcp_result"


def wrap(answer: Object) -> Object:
    return {_MEMBER: answer}


def unwrap(result: object) -> Object | None:
    if (
        isinstance(result, dict)
        and result.keys() == {_MEMBER}
        and isinstance(result[_MEMBER], dict)
    ):
        return dict(result[_MEMBER])
    return None


def is_error(result: object) -> bool:
    return (unwrap(result) or {}).get("isError") is True
