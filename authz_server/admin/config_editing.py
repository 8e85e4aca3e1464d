"""Editing sayso.toml so that its comments stay, and nothing is saved that would not load."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import tomlkit

from authz_server import config as configuration
from authz_server.admin import credentials, operating
from authz_server.admin.toml_editing import TomlEdit
from sayso import ConfigError


class Edit(TomlEdit):
    def __init__(self, path: Path) -> None:
        super().__init__(path, made_by="sayso init")
        self.folder = path.resolve().parent  # the file's paths start here, even through a link
        self.new_files: list[Path] = []

    def new_key(self, name: str) -> Path:
        """Write a key pair under a name that no file has yet, and return the private file."""
        names = (name if number == 1 else f"{name}-{number}" for number in range(1, 10_000))
        free = next(it for it in names if not list((self.folder / "keys").glob(f"{it}.*jwk")))
        private = credentials.new_key_pair(self.folder, free)
        self.new_files += [private, private.with_suffix(".pub.jwk")]
        return private

    def add_table(self, section: str, name: str, values: Mapping[str, object]) -> None:
        tables = self.document.setdefault(section, tomlkit.table(is_super_table=True))
        if name in tables:
            raise ConfigError(f"{section}.{name} is in the file already.")
        tables[name] = dict(values)

    def check_env_file_is_new(self, name: str) -> None:
        if (file := self.folder / f"{name}.env").exists():
            raise ConfigError(f"{file} exists already, and is not written over.")


@contextmanager
def editing(path: Path) -> Iterator[Edit]:
    """Save the edit if the result loads. Otherwise leave the file, and delete the new keys."""
    edit = Edit(path)
    try:
        yield edit
        configuration.check(edit.parsed(), path, operating.environment_for(path))
        edit.save()
    except BaseException as failure:
        for each in edit.new_files:
            each.unlink(missing_ok=True)
        if isinstance(failure, OSError):
            raise ConfigError(f"Cannot write in {edit.folder}: {failure.strerror}.") from None
        raise


def check_name(name: str) -> None:
    """Refuse a name that is unsafe as a file's name, or whose env file would be sayso.env."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name) or name.lower() == "sayso":
        raise ConfigError("A name is up to 100 letters, digits, '.', '_' and '-', and not 'sayso'.")


def public_file(private: Path) -> str:
    return f"keys/{private.with_suffix('.pub.jwk').name}"
