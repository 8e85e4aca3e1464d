"""YAML as OpenAPI means it: version 1.2, with only JSON's types, and with text for every key.

PyYAML reads version 1.1, in which the country `NO` is false and `2024-01-31` is a date.
"""

import re
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {  # YAML 1.2.2 §10.3.2, and the merge key, which documents commonly use
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


def _mapping(loader: Any, node: Any) -> dict[str, Any]:
    loader.flatten_mapping(node)
    return {
        loader.construct_scalar(key): loader.construct_object(value, deep=True)
        for key, value in node.value
    }


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {
        None: [(_TAG + name, re.compile(rf"({form})\Z")) for name, form in _PLAIN_SCALARS.items()]
    }
    yaml_constructors = {
        None: SafeConstructor.construct_undefined,
        _TAG + "null": SafeConstructor.construct_yaml_null,
        _TAG + "bool": SafeConstructor.construct_yaml_bool,
        _TAG + "int": lambda loader, node: int(loader.construct_scalar(node)),
        _TAG + "float": SafeConstructor.construct_yaml_float,
        _TAG + "str": SafeConstructor.construct_yaml_str,
        _TAG + "seq": SafeConstructor.construct_yaml_seq,
        _TAG + "map": _mapping,
    }


def loads(raw: bytes, max_size: int) -> Any:
    """Parse one document, or raise a `ValueError` that says what is wrong and where."""
    if _size_of(contents := _parsed(raw), {}) > max_size:  # a few aliases can stand for billions
        raise ValueError(f"with its aliases written out, it is larger than {max_size >> 20} MiB")
    return contents


def _size_of(value: Any, known: dict[int, int]) -> int:
    """Return roughly the length of a value as JSON. A part that is shared is measured once."""
    if not isinstance(value, dict | list):
        return len(str(value)) + 2
    if id(value) not in known:
        parts = (*value, *value.values()) if isinstance(value, dict) else value
        known[id(value)] = 2 + sum(_size_of(each, known) for each in parts)
    return known[id(value)]


def _parsed(raw: bytes) -> Any:
    try:
        return yaml.load(raw, _Loader)  # noqa: S506 (this loader builds only JSON's types)
    except yaml.MarkedYAMLError as fault:
        where = f", in line {fault.problem_mark.line + 1}" if fault.problem_mark else ""
        raise ValueError(f"{fault.problem}{where}") from None
    except yaml.reader.ReaderError as fault:
        raise ValueError(f"{fault.reason}, at byte {fault.position}. Save it as UTF-8") from None
    except (AttributeError, LookupError):
        raise ValueError("a value does not fit its tag, such as !!bool or !!map") from None
