"""Reading what a provider says of a person, in the shapes that providers really use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from authz_server.integrations import Provider
from sayso.formats.strict_json import Object
from sayso.ids import folded

MAX_SUBJECT = 255  # OpenID Connect Core §2
MAX_NAME = 200
MAX_EMAIL = 320
MAX_LISTED = 200  # of the claims' names, and of one claim's values

# A name is the first of these that the provider sends. AD FS sends only the last two.
_NAMES = (
    ["name"],
    ["given_name", "family_name"],
    ["preferred_username"],
    ["nickname"],
    ["email"],
    ["upn"],
    ["unique_name"],
)
_MARKS = ("email_verified", "xms_edov")  # by which a provider vouches for `email`
# The operator is shown the values of only these and the configured claims. Any other may be secret.
_SHOWN = (*_MARKS, "preferred_username", "upn", "oid", "tid", "hd")
_UNCHANGED = "so no role was renewed or taken away"


@dataclass(frozen=True)
class ProviderClaims:
    """What a provider's verified ID token and UserInfo say of a person."""

    subject: str
    name: str | None
    trusted_email: str | None
    groups: frozenset[str] | None  # None if the provider left them out, and they are unknown
    link_value: str | None = None  # that of the provider's `link_claim`
    stated_email: str | None = None
    is_complete: bool = True  # False if UserInfo failed, so that a missing claim means nothing
    unmet_requirement: str | None = None
    warnings: tuple[str, ...] = ()  # they go to the log, so they quote no claim's value
    names: tuple[str, ...] = ()
    shown: dict[str, tuple[str, ...]] = field(default_factory=dict)


def merged(id_token: Object, userinfo: Object | None) -> Object:
    """Return both sets of claims, of which the ID token's win.

    A set's verified mark counts only if that set has the address which wins.
    """
    sources = [userinfo or {}, id_token]
    winner = _address(sources[0] | sources[1])
    return {
        name: value
        for each in sources
        for name, value in each.items()
        if name not in _MARKS or _address(each) == winner
    }


def _address(claims: Object) -> str:
    return folded(_text(claims, "email") or "")


def read(provider: Provider, claims: Object, userinfo_fault: str | None) -> ProviderClaims:
    """Read the verified claims. `userinfo_fault` says why they lack UserInfo's, if they do."""
    email, link_value = _text(claims, "email"), _link_value(provider, claims)
    is_trusted = provider.trust_email or _has_verified_email(claims)
    groups, groups_warning = _groups(provider, claims, is_complete=not userinfo_fault)
    warnings = [
        userinfo_fault and f"UserInfo was not used: {userinfo_fault}",
        provider.roles and groups_warning,
        provider.link_claim and not link_value and _no_link_value(provider.link_claim),
    ]
    configured = (*provider.required_claims, provider.link_claim, provider.groups_claim)
    shown = {name: _values(_find(claims, name)) for name in (*_SHOWN, *configured) if name}
    return ProviderClaims(
        subject=claims["sub"],
        name=_name(claims),
        trusted_email=email if is_trusted else None,
        groups=groups,
        link_value=link_value,
        stated_email=email and email[:MAX_EMAIL],
        is_complete=not userinfo_fault,
        unmet_requirement=_unmet_requirement(provider, claims),
        warnings=tuple(each for each in warnings if isinstance(each, str)),
        names=_bounded(_paths(claims)),
        shown={name: _bounded(values) for name, values in shown.items() if values},
    )


def _find(claims: object, path: str) -> object:
    """Return the claim of that name or, failing that, the one at that dotted path.

    A name may hold dots itself, as Auth0's are URLs, so every dot is tried as the separator.
    """
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    found = (
        _find(claims.get(path[:index]), path[index + 1 :])
        for index, char in enumerate(path)
        if char == "."
    )
    return next((each for each in found if each is not None), None)


def _values(claim: object) -> list[str]:
    """Return a claim's values as text: its only one, a list's items, or an object's keys."""
    if isinstance(claim, dict):  # Zitadel's roles are keys. One that is set to false is not held.
        return [
            key for key, it in claim.items() if it is True or (it and isinstance(it, dict | list))
        ]
    listed = claim if isinstance(claim, list) else [claim]
    return [
        it if isinstance(it, str) else str(it).lower() for it in listed if isinstance(it, str | int)
    ]


def _text(claims: Object, path: str) -> str | None:
    value = _find(claims, path)
    return value if isinstance(value, str) and value.strip() else None


def _name(claims: Object) -> str | None:
    for parts in _NAMES:
        if name := " ".join(filter(None, (_text(claims, each) for each in parts))):
            return name.strip()[:MAX_NAME]
    return None


def _has_verified_email(claims: Object) -> bool:
    """Return whether the provider vouches for the address. `xms_edov` is Entra ID's way."""
    mark = claims.get("email_verified", claims.get("xms_edov"))
    return mark is True or mark in ("true", "True")


def _groups(
    provider: Provider, claims: Object, *, is_complete: bool
) -> tuple[frozenset[str] | None, str | None]:
    """Return the groups, or None if they are unknown, and the reason if they grant no role."""
    name = provider.groups_claim
    if (claim := _find(claims, name)) is not None:
        groups = frozenset(_values(claim))
        is_mapped = not groups.isdisjoint(provider.roles)
        return groups, None if is_mapped else f"No value of the claim '{name}' is among `roles`."
    # Entra ID points to another source (OpenID Connect Core §5.6.2) past 200 groups.
    if _find(claims, f"_claim_names.{name}") or (name == "groups" and claims.get("hasgroups")):
        return None, (
            f"The claim '{name}' was left out as too long (a group overage), {_UNCHANGED}. "
            "Have the provider send only the application's groups, or its roles."
        )
    if not is_complete:
        return None, f"The claim '{name}' is not in the ID token, {_UNCHANGED}."
    return frozenset(), f"There is no claim '{name}'. Check `groups_claim` and `scopes`."


def _link_value(provider: Provider, claims: Object) -> str | None:
    # Many providers let a person type any address, so `trust_email` is not enough to link by.
    if not provider.link_claim or (
        provider.link_claim == "email" and not _has_verified_email(claims)
    ):
        return None
    value = _text(claims, provider.link_claim)
    return value if value and len(value) <= MAX_SUBJECT else None


def _no_link_value(name: str) -> str:
    needed = "a verified address" if name == "email" else f"text of 1 to {MAX_SUBJECT} characters"
    return f"The `link_claim`, '{name}', is missing or is not {needed}."


def _unmet_requirement(provider: Provider, claims: Object) -> str | None:
    for name, allowed in provider.required_claims.items():
        if (claim := _find(claims, name)) is None:
            return f"The required claim '{name}' is missing."
        if allowed.isdisjoint(_values(claim)):
            return f"The required claim '{name}' has another value."
    return None


def _paths(claims: Object, prefix: str = "") -> Iterator[str]:
    """Yield each claim's name, as `groups_claim` would be written to reach it."""
    for name, value in sorted(claims.items()):
        if isinstance(value, dict) and value:
            yield from _paths(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def _bounded(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(each[:MAX_SUBJECT] for each in islice(texts, MAX_LISTED))
