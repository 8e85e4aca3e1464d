"""Turning a request's `authorization_details` (RFC 9396) into the revision that a person sees."""

from collections.abc import Mapping
from typing import NamedTuple

from authz_server.approvals.local_asking import Statement
from authz_server.config import Client, Config, Resource
from authz_server.directory.people import Person
from authz_server.errors import OAuthError, refusing_as
from authz_server.languages import LANGUAGES, translate
from authz_server.oauth import parameters
from authz_server.oauth.request import OAuthRequest
from authz_server.policy.action_types import SIGN_IN, ActionType
from sayso.clock import to_rfc3339
from sayso.errors import Invalid
from sayso.formats import local
from sayso.formats import revision as revisions
from sayso.formats.revision import Revision
from sayso.formats.strict_json import Object
from sayso.ids import new_id

_MAX_TYPE_QUOTED = 64  # characters
_ATTESTED_FIELDS = {"type", "locations", "identifier", "revision", "fingerprint", "signed_revision"}


class Described(NamedTuple):
    """What the details of a type that belongs to a resource come to."""

    revision: Revision
    signed: str | None  # the resource's JWT of an attested revision, and None for a declared one


def read(
    request: OAuthRequest, client: Client, form: Mapping[str, str], target: str | None
) -> Described | Statement | None:
    """Check the details. A local type gives its client's statement, and a sign-in has none."""
    if not (entry := parameters.details(form)):
        return None
    with refusing_as("invalid_authorization_details"):
        if entry["type"] in request.config.local_types_for(client):
            return _local(request, client, entry, target)
        action = request.config.types.get(entry["type"])
        resources = request.config.resources_for(client, entry["type"])
        if not action or not resources:
            named = entry["type"][:_MAX_TYPE_QUOTED]
            raise Invalid(f"The type {named!a} is unknown, or not registered for this client.")
        if "statement" in entry and not action.declared:
            raise Invalid("The type is not local, so its API must sign the revision.")
        if action.declared:
            resource = _located(entry, resources, target)
            return Described(_declared(request, client, action, entry, resource), signed=None)
        revision = _attested(request, entry, resources)
        if (revision.executor, revision.tenant) != (request.caller.id, client.tenant):
            raise Invalid("The revision is for another client to execute.")
    parameters.choose_target(target, [revision.resource])
    return Described(revision, entry["signed_revision"])


def _attested(request: OAuthRequest, entry: Object, resources: dict[str, Resource]) -> Revision:
    if entry.keys() != _ATTESTED_FIELDS:  # §5: unknown fields are refused too
        raise Invalid(f"The details must have exactly: {', '.join(sorted(_ATTESTED_FIELDS))}.")
    match entry:
        case {"locations": [str(url)], "signed_revision": str(signed)} if url in resources:
            keys, now = resources[url].keys, request.server.clock()
            revision = revisions.verify(signed, url, keys, request.config.issuer, now)
        case _:
            raise Invalid("The details need a signed_revision, and its resource in locations.")
    request.audit_context.object_id = revision.identifier
    request.audit_context.fingerprint = revision.fingerprint
    for name, signed_value in revision.reference().items():
        if entry[name] != signed_value or isinstance(entry[name], bool):  # in Python, True == 1
            raise Invalid(f"'{name}' disagrees with the signed revision.")
    return revision


def _located(entry: Object, resources: dict[str, Resource], target: str | None) -> str:
    """Return the resource that holds all the `locations`. The `resource` parameter must agree."""
    locations = entry.get("locations", [])
    if not isinstance(locations, list) or not all(isinstance(each, str) for each in locations):
        raise Invalid("'locations' must be an array of URLs.")
    holding = [
        url for url in resources if all(f"{each}/".startswith(f"{url}/") for each in locations)
    ]
    if not holding:
        raise Invalid("'locations' must lie within one resource that takes this type.")
    return parameters.choose_target(target, [max(holding, key=len)] if locations else holding)


def _declared(
    request: OAuthRequest, client: Client, action: ActionType, entry: Object, resource: str
) -> Revision:
    parameters.check_size(entry)
    stated = {"stated_by": "agent", "on_behalf_of": None, **action.describe(entry)}
    return _new_revision(request, client, entry["type"], resource, action.longest_life, stated)


def _local(request: OAuthRequest, client: Client, entry: Object, target: str | None) -> Statement:
    if target:
        raise OAuthError("invalid_target", "A local type belongs to no resource.")
    given = local.Details.read(entry)
    stated = {"stated_by": "agent", "on_behalf_of": None, **given.stated_members()}
    life = request.config.types[given.type].longest_life
    revision = _new_revision(request, client, given.type, local.RESOURCE, life, stated)
    local.check_display(revision.shows)
    return Statement.of(revision, given)


def sign_in(
    request: OAuthRequest, client: Client, person: Person | None, target: str | None
) -> Revision:
    """Return the revision of a request with no details: a person lets the client use its scopes."""
    if person is None:
        raise OAuthError("unknown_user_id", "A request with no details must name one person.")
    config = request.config
    rule = config.policies[SIGN_IN].rules[0]
    stated = {
        "stated_by": "server",
        "on_behalf_of": {"iss": config.issuer, "sub": person.id},
        "title": {language: _sign_in_title(language, request) for language in LANGUAGES},
        "summary": {},
        "terms": {},
    }
    audience = _sign_in_audience(config, client, target)
    return _new_revision(
        request, client, SIGN_IN, audience, rule.decide_within + rule.valid_for, stated
    )


def _sign_in_title(language: str, request: OAuthRequest) -> str:
    client = request.config.client_name(request.caller.id, language)
    return translate(language, "Sign in to %(client)s") % {"client": client}


def _sign_in_audience(config: Config, client: Client, target: str | None) -> str:
    resources = config.resources_for(client)
    if target is None and len(resources) != 1:
        return config.issuer  # the ID token is all that was wanted: no API takes this audience
    return parameters.choose_target(target, resources)


def _new_revision(
    request: OAuthRequest, client: Client, type_name: str, resource: str, life: int, stated: Object
) -> Revision:
    return Revision.write(
        {
            "resource": resource,
            "tenant": client.tenant,
            "type": type_name,
            "identifier": new_id("rq"),
            "revision": 1,
            "proposed_by": request.caller.id,
            "executor": request.caller.id,
            "policy": request.config.policies[type_name].version,
            "expires_at": to_rfc3339(request.server.clock() + life),
            "note": None,
            **stated,
        }
    )
