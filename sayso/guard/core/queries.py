"""Which of a tool's arguments a query can carry as text, and which need JSON."""

from typing import Any

from sayso.formats.strict_json import Object
from sayso.guard.core.arguments import Arguments, ByModel, combined_in


def needing_json(arguments: Arguments, path: str) -> list[str]:
    """Return the names of the arguments that are not in the path, and cannot be given as text."""
    schema, converts = arguments.schema(), isinstance(arguments, ByModel)
    return [
        field
        for field, part in schema["properties"].items()
        if f"{{{field}}}" not in path and not _fits_a_query(part, schema, converts)
    ]


def _fits_a_query(field: Any, schema: Object, converts: bool) -> bool:
    """Return whether a field can be given as text. Only a pydantic model converts that text."""
    named = [part.get("type", []) for part in combined_in(field, schema)]
    types = {each for it in named for each in ([it] if isinstance(it, str) else it)}
    return types <= {"string", "null", *(("integer", "number", "boolean") if converts else ())}
