"""sayso.toml: the issuer, its resources, its clients and its policy."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from authz_server import redirects
from authz_server.callbacks import check_callback_url
from authz_server.integrations import Brand, Channel, Provider, Push
from authz_server.languages import translate
from authz_server.languages.names import Name, name_in
from authz_server.policy.action_types import SIGN_IN, ActionType
from authz_server.policy.rules import Method, Policy, Rule
from sayso.errors import ConfigError
from sayso.formats import connections, keys, strict_json
from sayso.ids import digest
from sayso.settings import (
    Address,
    DatabaseUrl,
    Duration,
    Label,
    Link,
    Network,
    PublicUrl,
    Section,
    read_toml,
    resolve_env,
    resolve_path,
    validated,
)

PERSON_ID_KIND = "person"
DEFAULT_SIGNING_KEY = "keys/server.jwk"


def _public_key(value: Any, info: ValidationInfo) -> keys.PublicKey:
    if isinstance(value, str) and value.startswith("env:"):
        return keys.public_key(strict_json.loads(resolve_env(value, info), "The key"))
    return keys.load_public_key(resolve_path(value, info))


def _signing_key(value: Any, info: ValidationInfo) -> keys.SigningKey:
    try:
        is_inline = isinstance(value, str) and value.startswith("env:")
        return keys.SigningKey.load((resolve_env if is_inline else resolve_path)(value, info))
    except ConfigError as fault:
        raise ValueError(str(fault)) from None


PublicKeys = Annotated[
    list[Annotated[keys.PublicKey, PlainValidator(_public_key)]], Field(max_length=8)
]
# A retired key verifies old receipts, checkpoints and `id_token_hint`s, and nothing else.
RetiredKeys = list[Annotated[keys.PublicKey, PlainValidator(_public_key)]]
TypeName = Annotated[str, Field(pattern=r"^[\x21-\x7e]{1,255}$")]
Scope = Annotated[str, Field(pattern=r"^[\x21\x23-\x5b\x5d-\x7e]{1,128}$")]  # RFC 6749 §3.3
AuthMethod = Literal["private_key_jwt", "client_secret_basic", "client_secret_post"]
Grant = Literal["ciba", "client_credentials"]
RedirectHost = Annotated[str, AfterValidator(redirects.checked_host)]
RedirectUri = Annotated[str, AfterValidator(resolve_env), AfterValidator(redirects.checked_uri)]

# A host's tenant and scopes are those of the connectors, and it neither asks nor is called back.
_HOST_KEYS = {
    *("name", "redirect_uris", "resources"),
    *("auth_method", "keys", "secret_hash", "endpoint_audiences"),
}


class Role(Section):
    name: Name


class Connectors(Section):
    """Who may connect a host to a resource, and which client executes what the host proposes."""

    role: Label
    scopes: list[Scope]
    redirect_hosts: Annotated[list[RedirectHost], Field(min_length=1)]
    executor: Label


class Resource(Section):
    name: Name | None = None
    url: PublicUrl
    keys: Annotated[PublicKeys, Field(min_length=1)]
    retired_keys: RetiredKeys = []
    types: list[TypeName] = []
    connectors: Connectors | None = None


class Client(Section):
    name: Name | None = None
    tenant: Label = "default"
    auth_method: AuthMethod | Literal["none"] = "private_key_jwt"
    keys: PublicKeys = []
    secret_hash: Annotated[str, Field(pattern="^sha256:[0-9a-f]{64}$")] | None = None
    scopes: list[Scope] = []
    grants: list[Grant] = ["ciba", "client_credentials"]
    resources: list[Label] | None = None  # None allows all of them
    types: list[TypeName] | None = None
    bearer_tokens: bool = False
    endpoint_audiences: bool = False
    signed_requests: bool = False
    ping_url: Link | None = None
    return_url: Link | None = None
    prompts_per_minute: Annotated[int, Field(ge=1)] = 120
    tokens_per_minute: Annotated[int, Field(ge=1)] = 3000
    pause_after_denials: Annotated[int, Field(ge=1)] = 5
    pause_for: Duration = 3600
    redirect_uris: list[RedirectUri] = []  # a client that has any is a host

    @property
    def is_host(self) -> bool:
        return bool(self.redirect_uris)

    @model_validator(mode="before")
    @classmethod
    def _host_without_credentials_is_public(cls, written: Any) -> Any:
        is_host = isinstance(written, dict) and written.get("redirect_uris")
        if is_host and not written.keys() & {"keys", "secret_hash"}:
            return {"auth_method": "none", **written}
        return written

    @model_validator(mode="after")
    def _check_host(self) -> Self:
        if self.is_host and (others := self.model_fields_set - _HOST_KEYS):
            raise ValueError(f"a client with redirect_uris is a host, which takes no {min(others)}")
        if self.auth_method == "none" and (self.keys or not self.is_host):
            raise ValueError('auth_method "none" is for a client with redirect_uris and no keys')
        return self

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        uses_secret = self.auth_method.startswith("client_secret")
        if uses_secret != (self.secret_hash is not None):
            raise ValueError(
                "secret_hash goes with auth_method client_secret_basic or client_secret_post"
            )
        if not self.keys and (self.auth_method == "private_key_jwt" or self.signed_requests):
            raise ValueError("list the client's public keys in keys")
        return self


class Config(Section):
    issuer: PublicUrl
    database: DatabaseUrl = "sqlite:///sayso.db"
    database_connections: Annotated[int, Field(ge=2, le=1000)] = 16
    signing_keys: Annotated[
        list[Annotated[keys.SigningKey, PlainValidator(_signing_key)]],
        Field(default=[DEFAULT_SIGNING_KEY], validate_default=True, min_length=1, max_length=8),
    ]
    retired_keys: RetiredKeys = []
    listen: Address | None = None
    metrics_listen: Address | None = None
    proxies: Annotated[list[Network] | None, Field(alias="trusted_proxies")] = None
    auditor_role: Label = "auditor"
    poll_interval: Duration = 5
    dpop_nonces: bool = False
    sign_in_method: Method = "session"
    private_callback_origins: list[str] = []
    prompts_per_approver_per_minute: Annotated[int, Field(ge=1)] | None = None
    brand: Brand = Brand()
    providers: dict[Label, Provider] = {}
    notify: dict[Label, Channel] = {}
    push: Push = Push()
    roles: dict[Label, Role] = {}  # only to name them: a role needs no entry
    resources: dict[Label, Resource] = {}
    clients: dict[Label, Client] = {}
    types: dict[TypeName, ActionType] = {}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if SIGN_IN in self.types:
            raise ValueError(f"types.{SIGN_IN}: this name is reserved")
        if len(self.resources_by_url) != len(self.resources):
            raise ValueError("resources: two of them have the same url")
        for name, resource in self.resources.items():
            _check_known(f"resources.{name}.types", resource.types, self.types)
            if local := next((it for it in resource.types if self.types[it].local), None):
                raise ValueError(f"resources.{name}.types: '{local}' is local, so no API takes it")
        for name, client in self.clients.items():
            if name.startswith(f"{PERSON_ID_KIND}-"):  # both are used as `sub` (RFC 9068 §5)
                raise ValueError(f"clients.{name}: ids that start so are kept for people")
            _check_known(f"clients.{name}.types", client.types or [], self.types)
            _check_known(f"clients.{name}.resources", client.resources or [], self.resources)
            if client.ping_url is not None:
                where = f"clients.{name}.ping_url"
                check_callback_url(where, client.ping_url, self.private_callback_origins)
        return self

    @model_validator(mode="after")
    def _check_connectors(self) -> Self:
        for name, resource in self.resources.items():
            if (connectors := resource.connectors) is None:
                continue
            where = f"resources.{name}.connectors"
            if (audience := connections.audience_at(resource.url)) in self.resources_by_url:
                raise ValueError(f"{where}: hosts connect to {audience}, which is another resource")
            _check_known(f"{where}.executor", [connectors.executor], self.clients)
            executor = self.clients[connectors.executor]
            has_grants = {"ciba", "client_credentials"} <= set(executor.grants)
            if not has_grants or resource.url not in self.resources_for(executor):
                raise ValueError(
                    f"{where}.executor: '{connectors.executor}' must have both grants, have no "
                    "redirect_uris, and be allowed this resource"
                )
        return self

    @model_validator(mode="after")
    def _check_integrations(self) -> Self:
        issuers = [self.issuer, *(it.issuer.removesuffix("/") for it in self.providers.values())]
        if len(set(issuers)) < len(issuers):
            raise ValueError("providers: each needs an issuer of its own, and not this server's")
        for name, channel in self.notify.items():
            if channel.webhook is not None:
                where = f"notify.{name}.webhook"
                check_callback_url(where, channel.webhook, self.private_callback_origins)
        return self

    @property
    def trusted_proxies(self) -> list[str]:
        """The proxies to trust. An https issuer needs one, so by default it trusts loopback."""
        if self.proxies is None:
            return ["127.0.0.1", "::1"] if self.issuer.startswith("https:") else []
        return self.proxies

    @property
    def signing_key(self) -> keys.SigningKey:
        return self.signing_keys[0]

    @property
    def public_keys(self) -> list[keys.PublicKey]:
        return [key.public for key in self.signing_keys]

    @property
    def verifying_keys(self) -> list[keys.PublicKey]:
        """Current and retired keys, which verify receipts and checkpoints of any age."""
        return [*self.public_keys, *self.retired_keys]

    @property
    def resource_keys(self) -> list[keys.PublicKey]:
        return [key for it in self.resources.values() for key in (*it.keys, *it.retired_keys)]

    @cached_property
    def resources_by_url(self) -> dict[str, Resource]:
        return {resource.url: resource for resource in self.resources.values()}

    @cached_property
    def connectors(self) -> dict[str, Connectors]:
        """The connectors of each resource that has any, by the resource's URL."""
        return {it.url: it.connectors for it in self.resources.values() if it.connectors}

    @cached_property
    def policies(self) -> dict[str, Policy]:
        sign_in = Rule(person="on_behalf_of", method=self.sign_in_method)
        rules = {name: action.rules for name, action in self.types.items()} | {SIGN_IN: [sign_in]}
        return {name: Policy(name, each) for name, each in rules.items()}

    @cached_property
    def authority_hash(self) -> str:
        """A hash of the settings that decide who may ask and who may approve."""
        return digest(
            {name: it.version for name, it in self.policies.items()},
            {name: (it.tenant, it.resources, it.types) for name, it in self.clients.items()},
            {name: (it.url, it.types) for name, it in self.resources.items()},
            {it.issuer: (it.tenant, it.roles, it.roles_max_age) for it in self.providers.values()},
            *sorted(name for name, it in self.types.items() if it.local),
            *sorted((url, it.model_dump_json()) for url, it in self.connectors.items()),
            *sorted((name, it.redirect_uris) for name, it in self.clients.items() if it.is_host),
        )

    def resources_for(self, client: Client, type_name: str | None = None) -> dict[str, Resource]:
        """Return the resources that the client may use, by URL, and for this type if given.

        A host may use none in its own name.
        """
        if client.is_host:
            return {}
        if type_name is not None and client.types is not None and type_name not in client.types:
            return {}
        return {
            resource.url: resource
            for name, resource in self.resources.items()
            if client.resources is None or name in client.resources
            if type_name is None or type_name in resource.types
        }

    def hosts_at(self, url: str) -> dict[str, Client]:
        """Return the configured hosts that may be connected to the resource, by their ids."""
        return {
            name: it
            for name, it in self.clients.items()
            if it.is_host
            if it.resources is None or any(self.resources[key].url == url for key in it.resources)
        }

    def local_types_for(self, client: Client) -> list[str]:
        """Return the local types that the client names. Leaving `types` out allows none of them."""
        return [name for name in client.types or () if self.types[name].local]

    def client_name(self, client_id: str, language: str = "en") -> str:
        client = self.clients.get(client_id)
        return name_in(client.name if client else None, language) or client_id

    def type_name(self, type_id: str, language: str = "en") -> str:
        if type_id == SIGN_IN:
            return translate(language, "Sign-in request")
        action = self.types.get(type_id)
        return name_in(action.name if action else None, language) or type_id

    def resource_name(self, url: str, language: str = "en") -> str:
        """Return the resource's name, or else its key in the file. An unknown one has its URL."""
        for key, resource in self.resources.items():
            if resource.url == url:
                return name_in(resource.name, language) or key
        return url

    def role_name(self, role: str, language: str = "en") -> str:
        return name_in(self.roles[role].name if role in self.roles else None, language) or role

    def provider_name(self, english: str, language: str = "en") -> str:
        """Return a provider's name, given the English one that is stored with a person."""
        for provider in self.providers.values():
            if name_in(provider.name, "en") == english:
                return name_in(provider.name, language)
        return english

    def approval_uri(self, approval_id: str) -> str:
        return f"{self.issuer}/consent/approvals/{approval_id}"


def _check_known(where: str, names: list[str], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{where}: '{name}' is not defined in this file")


def load(path: Path, environment: Mapping[str, str] = os.environ) -> Config:
    return check(read(path), path, environment)


def read(path: Path) -> dict[str, Any]:
    """Parse sayso.toml, without checking it or loading its keys."""
    return read_toml(path, made_by="sayso init")


def check(document: object, path: Path, environment: Mapping[str, str] = os.environ) -> Config:
    """Validate a parsed sayso.toml, or raise a `ConfigError` that lists its mistakes."""
    return validated(Config, document, path, environment)
