"""Creating the files, the database and the first approver of a new server."""

from importlib import resources
from pathlib import Path

import tomlkit
from sqlalchemy import make_url

from authz_server.admin import config_editing, credentials, operating
from authz_server.admin.enrolling import migrate_and_invite_first_approver
from sayso import ConfigError
from sayso.oauth_client import configured_url

_IGNORED = "keys/*\n!keys/*.pub.jwk\n*.env\n*.db\n*.db-*\n"


def create(
    config_file: Path, issuer: str, database_url: str | None, approver: str, role: str
) -> str:
    """Set up a server beside `config_file`, and return its first approver's invitation."""
    folder, issuer = config_file.absolute().parent, configured_url("--issuer", issuer)
    for name in (approver, role):
        config_editing.check_name(name)
    made = [
        config_file,
        folder / "sayso.env",
        folder / "keys/server.jwk",
        folder / "keys/server.pub.jwk",
        folder / "sayso.db",
    ]
    for each in made:
        if each.exists():
            raise ConfigError(f"{each} exists already, and is not written over.")
    try:
        _write_files(config_file, issuer, database_url)
        _check_sqlite_folder(operating.load(config_file).database)
        return migrate_and_invite_first_approver(config_file, approver, role)
    except BaseException as failure:
        for each in made:  # so that the command can be run again
            each.unlink(missing_ok=True)
        if isinstance(failure, OSError):
            raise ConfigError(f"Cannot write in {folder}: {failure.strerror}.") from None
        raise


def _check_sqlite_folder(database_url: str) -> None:
    """Name a missing folder, for which SQLite says only that it cannot open its file."""
    url = make_url(database_url)
    if url.drivername == "sqlite" and not (folder := Path(str(url.database)).parent).is_dir():
        raise ConfigError(f"The database's folder, {folder}, does not exist. Create it first.")


def _write_files(config_file: Path, issuer: str, database_url: str | None) -> None:
    folder = config_file.absolute().parent
    folder.mkdir(exist_ok=True)
    template = (
        resources.files("authz_server.admin").joinpath("sayso.template.toml").read_text("utf-8")
    )
    comment_out = "# " if issuer.startswith("http:") else ""
    text = template.format(issuer=tomlkit.item(issuer).as_string(), listen=comment_out)
    if database_url:
        if not database_url.startswith("env:"):  # it may hold a password
            credentials.write_env_file(folder / "sayso.env", {"SAYSO_DATABASE_URL": database_url})
            database_url = "env:SAYSO_DATABASE_URL"
        text = text.replace('"sqlite:///sayso.db"', tomlkit.item(database_url).as_string())
    credentials.new_key_pair(folder, "server")
    config_file.write_text(text, "utf-8")
    with (folder / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write(f"\n{_IGNORED}" if ignored.tell() else _IGNORED)
