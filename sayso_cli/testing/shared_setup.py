"""What lasts for a whole test run: ports, keys, and the adopter's policy."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from authz_server import config as configuration
from authz_server.admin import credentials
from authz_server.config import Config
from sayso import ConfigError
from sayso_cli.server import serving

# The rest of a client's table says where to reach it, or holds its real credentials.
_KEPT_OF_A_CLIENT = {"name", "tenant", "scopes", "grants", "types", "pause_after_denials"}


class SharedSetup:
    """Takes clients and policy from sayso.toml, and none of its keys, databases or channels."""

    def __init__(self, stack: ExitStack, config_file: Path, mount: str) -> None:
        self._file, self._document = config_file, configuration.read(config_file)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-")))
        self.server_socket = serving.listen_on_a_free_port(stack)
        self.api_socket = serving.listen_on_a_free_port(stack)
        self.issuer, self.api = serving.url_of(self.server_socket), serving.url_of(self.api_socket)
        self.resource = f"{self.api}/{mount.strip('/')}".rstrip("/")
        for name in ("server", "api", "client"):
            credentials.new_key_pair(self._folder, name)
        self._checked = self.config(self._folder)  # so that a mistake shows before the first test

    @property
    def environment(self) -> dict[str, str]:
        return {
            "SAYSO_ISSUER": self.issuer,
            "SAYSO_RESOURCE": self.resource,
            "SAYSO_RESOURCE_KEY": self.key_file("api"),
            **self._local_environment(),
        }

    def _local_environment(self) -> dict[str, str]:
        """Return what `Agent.from_env` needs in a module whose functions require approval."""
        clients = [
            name for name, it in self._checked.clients.items() if self._checked.local_types_for(it)
        ]
        key = {"SAYSO_CLIENT_KEY": self.key_file("client")} if clients else {}
        return key | ({"SAYSO_CLIENT_ID": clients[0]} if len(clients) == 1 else {})

    def key_file(self, name: str) -> str:
        return str(self._folder / "keys" / f"{name}.jwk")

    def config(self, data: Path) -> Config:
        types = self._table("types")
        attested = [name for name, it in types.items() if not it.get("local")]
        api = {"url": self.resource, "keys": [self.key_file("api.pub")], "types": attested}
        document = {
            "issuer": self.issuer,
            "database": f"sqlite:///{data / 'sayso.db'}",
            "signing_keys": [self.key_file("server")],
            "poll_interval": "1s",
            "prompts_per_approver_per_minute": 10_000,
            "resources": {"api": api},
            "clients": {name: self._client(it) for name, it in self._table("clients").items()},
            "types": types,
        }
        return configuration.check(document, self._file)

    def _client(self, real: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in real.items() if name in _KEPT_OF_A_CLIENT}
        return {**kept, "keys": [self.key_file("client.pub")], "prompts_per_minute": 10_000}

    def _table(self, name: str) -> dict[str, Any]:
        table = self._document.get(name)
        if not isinstance(table, dict) or not all(isinstance(it, dict) for it in table.values()):
            raise ConfigError(f"{self._file}: it needs at least one [{name}.NAME] table.")
        return table
