"""What the server and a guard say to each other about connections. See docs/wire.md.

A host is an MCP client program that connects by URL. A connection is one person's grant to one
host at one resource, and a connector token is its access token.
"""

from typing import Literal

from sayso.formats import paths
from sayso.formats.documents import Document
from sayso.formats.revision import Via

# These two claims make a token a connector token.
KIND_CLAIM = "sayso_kind"
CONNECTION_CLAIM = "sayso_connection"
# This claim is true in the client token of the executor of its audience's connectors.
EXECUTOR_CLAIM = "sayso_connector_executor"
# This member of the issuer's metadata lists each audience of connector tokens (RFC 9728 §4).
RESOURCES_MEMBER = "protected_resources"

_CALLER_PREFIX = "connector:"  # the id of a configured client cannot hold a colon


class ActiveConnectorToken(Document):
    """What introspection says of a connector token that is active, beside the token's claims."""

    active: Literal[True]
    sub: str  # the person's id
    tenant: str
    scope: str  # the part of the token's scope that is still allowed
    executor: str
    connection: Via  # which the resource copies into each revision that the host proposes


def audience_at(resource: str) -> str:
    """Return the audience of the resource's connector tokens, which is the URL given to a host."""
    return resource + paths.MCP


def caller_id(person_id: str) -> str:
    """Return the client id under which all of a person's connections propose."""
    return _CALLER_PREFIX + person_id


def person_of(client_id: str) -> str | None:
    """Return the person whose `caller_id` this is, or None for the id of an ordinary client."""
    return client_id.removeprefix(_CALLER_PREFIX) if client_id.startswith(_CALLER_PREFIX) else None
