"""Listing, rotating and revoking the keys that sayso.toml names."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from authz_server import config as configuration
from authz_server.admin import config_editing, credentials
from authz_server.admin.config_editing import Edit
from authz_server.admin.operating import Warn
from authz_server.config import Config
from sayso.errors import Invalid
from sayso.formats import paths
from sayso.formats.keys import PublicKey
from sayso.oauth_client import client_options, json_of

PUBLISHED_FOR = 60  # the key set's max-age
_DEFAULT = [configuration.DEFAULT_SIGNING_KEY]
RELOAD = "Reload every replica (SIGHUP)"


@dataclass(frozen=True)
class Key:
    table: tuple[str, ...]  # its table in sayso.toml, or () for the server's own keys
    field: str
    source: str
    status: str
    public: PublicKey


def listing(config: Config, config_file: Path) -> Iterator[Key]:
    document = configuration.read(config_file)
    lists: list[tuple[tuple[str, ...], str, list[PublicKey]]] = [
        ((), "signing_keys", config.public_keys),
        ((), "retired_keys", config.retired_keys),
        *((("clients", name), "keys", it.keys) for name, it in config.clients.items()),
        *(
            (("resources", name), field, getattr(it, field))
            for name, it in config.resources.items()
            for field in ("keys", "retired_keys")
        ),
    ]
    for table, field, loaded in lists:
        sources = _table(document, table).get(field, _DEFAULT)
        for index, (source, public) in enumerate(zip(sources, loaded, strict=False)):
            statuses = {
                "signing_keys": "published" if index else "signing",
                "retired_keys": "retired",
            }
            yield Key(table, field, source, statuses.get(field, "accepted"), public)


def add_for_server(config_file: Path) -> list[Path]:
    """Add a signing key that is published but does not sign yet, and return its two files."""
    with config_editing.editing(config_file) as edit:
        key = edit.new_key("server")
        edit.document.setdefault("signing_keys", _DEFAULT).append(f"keys/{key.name}")
    return edit.new_files


def add_for(config_file: Path, section: str, name: str) -> list[Path]:
    """Add a key for a client or a resource, and return its private and its public file."""
    with config_editing.editing(config_file) as edit:
        if name not in edit.document.get(section, {}):
            raise Invalid(f"{name!r} is not among the {section}.")
        key = edit.new_key(name)
        edit.document[section][name].setdefault("keys", []).append(config_editing.public_file(key))
    return edit.new_files


def activate(config: Config, config_file: Path, *, force: bool, warn: Warn) -> None:
    """Make the newest signing key the one that signs, once verifiers have had time to fetch it."""
    with config_editing.editing(config_file) as edit:
        listed = edit.document.get("signing_keys", _DEFAULT)
        files = [edit.folder / each for each in (listed[0], listed[-1])]
        made = [each.stat().st_mtime if each.exists() else 0 for each in files]
        if len(listed) < 2 or (made[1] < made[0] and not force):
            raise Invalid("No newer key waits. Run `sayso keys rotate` first.")
        if not force and (time.time() - made[1] < PUBLISHED_FOR or not _is_published(config)):
            raise Invalid(f"The server has not published it for a minute yet. {RELOAD}, and wait.")
        if made[1] < made[0]:  # as when the command is repeated, which brings the old key back
            warn(f"{listed[-1]} will sign, though it is older than {listed[0]}, which it replaces")
        listed.insert(0, listed.pop())


def revoke(config: Config, config_file: Path, key_id: str, *, leaked: bool) -> Path | None:
    """Stop accepting a key, and return the file of its public half unless it was a client's.

    That half verifies old signatures. Unless the key has leaked, it is listed in `retired_keys`.
    """
    found = [
        it
        for it in listing(config, config_file)
        if it.public.thumbprint() == key_id and (leaked or it.status != "retired")
    ]
    if not found:
        raise Invalid("No key in use has that id. See `sayso keys list`.")
    public_half = None
    with config_editing.editing(config_file) as edit:
        for key in found:
            table = _table(edit.document, key.table)
            listed = table.setdefault(key.field, _DEFAULT)
            if len(listed) == 1 and key.status != "retired":
                raise Invalid("That is its only key. Run `sayso keys rotate` first.")
            listed.remove(key.source)
            if key.table[:1] == ("clients",):
                continue
            public_half = _keep_public_half(edit, key)
            if not leaked:
                table.setdefault("retired_keys", []).append(public_half)
    return edit.folder / public_half if public_half else None


def _table(document: Any, place: tuple[str, ...]) -> Any:
    return document[place[0]][place[1]] if place else document


def _is_published(config: Config) -> bool:
    try:
        with httpx.Client(**client_options(config.issuer)) as http:
            published = json_of(http.get(config.issuer + paths.JWKS))
    except httpx.HTTPError:
        return False
    return config.signing_keys[-1].public_jwk in published.get("keys", [])


def _keep_public_half(edit: Edit, key: Key) -> str:
    """Return the file that holds the key's public half, and write one if there is none."""
    if key.field != "signing_keys" and not key.source.startswith("env:"):
        return key.source
    name = f"keys/retired-{key.public.thumbprint()[:12]}.pub.jwk"
    (edit.folder / "keys").mkdir(mode=0o700, exist_ok=True)
    credentials.write_private(
        edit.folder / name, json.dumps(key.public.as_dict(private=False)) + "\n"
    )
    return name
