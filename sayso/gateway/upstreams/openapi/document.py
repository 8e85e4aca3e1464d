"""Reading an API's description from a file, and following the references inside it."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from referencing import Registry, Specification
from referencing.exceptions import Unresolvable

from sayso.errors import ConfigError
from sayso.formats.strict_json import Object
from sayso.gateway.upstreams.openapi import yaml_core

MAX_BYTES = 64 * 1024 * 1024
MAX_HOPS = 20  # references that lead straight to another reference
METHODS = ("get", "head", "options", "post", "put", "patch", "delete")  # TRACE echoes credentials


class CannotOffer(Exception):
    """An operation cannot be a tool. The message is a sentence that says why."""


class Document:
    def __init__(self, contents: Object) -> None:
        self.contents = contents
        # A registry with no `retrieve` function opens no file and no URL.
        registry = Registry[Any]().with_resource("", Specification.OPAQUE.create_resource(contents))
        self._resolver = registry.resolver()

    @property
    def is_swagger(self) -> bool:
        return "swagger" in self.contents

    @cached_property
    def credential_names(self) -> dict[str, list[str]]:
        """The names under which the API takes a key, in the `query` and in a `header`."""
        in_components = (self.contents.get("components") or {}).get("securitySchemes")
        written = in_components or self.contents.get("securityDefinitions") or {}
        keys = [it for it in map(self.followed, written.values()) if it.get("type") == "apiKey"]
        return {
            place: sorted(str(each["name"]) for each in keys if each["in"] == place)
            for place in ("query", "header")
        }

    def look_up(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise CannotOffer(
                f"It refers to {reference}, and nothing outside the document is read. "
                "Bundle the document into one file."
            )
        try:
            return self._resolver.lookup(reference).contents
        except (Unresolvable, TypeError, ValueError):
            raise CannotOffer(f"It refers to {reference}, which is not in the document.") from None

    def followed(self, node: Any) -> Any:
        """Return what a node refers to, with the node's own members laid over it."""
        for _ in range(MAX_HOPS):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            own = {name: value for name, value in node.items() if name != "$ref"}
            target = self.look_up(node["$ref"])
            node = target | own if isinstance(target, dict) else target
        raise CannotOffer("Its references go round in a circle.")

    def path_items(self) -> Iterator[tuple[str, Object]]:
        for path, item in self.contents["paths"].items():
            if isinstance(item, dict) and not path.startswith("x-"):
                yield path, item


def read(path: Path) -> Document:
    match contents := _parse(path):
        case {"openapi": version, "paths": dict()} if str(version)[:3] in ("3.0", "3.1"):
            return Document(contents)
        case {"swagger": version, "paths": dict()} if str(version) in ("2", "2.0"):
            return Document(contents)
        case {"openapi": version, "paths": dict()} | {"swagger": version, "paths": dict()}:
            raise ConfigError(f"{path} is of version {version!r}. Use OpenAPI 3.0 or 3.1.")
    raise ConfigError(f"{path} is no OpenAPI document: it needs `openapi` and `paths`.")


def _parse(path: Path) -> Any:
    """Parse the file. Both parsers take a byte order mark, and UTF-16."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        return yaml_core.loads(raw, MAX_BYTES) if is_yaml else json.loads(raw)
    except OSError as fault:
        raise ConfigError(f"Cannot read {path}: {fault.strerror}.") from None
    except json.JSONDecodeError as fault:
        raise ConfigError(
            f"{path} is not valid JSON (line {fault.lineno}, column {fault.colno}). "
            "If it is YAML, end its name in .yaml."
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None
    except ValueError as fault:
        raise ConfigError(f"Cannot read {path}: {fault}.") from None
