"""What the columns in a list of people mean: our own, and those that directories export."""

import difflib
import re
import unicodedata
from dataclasses import dataclass

from authz_server.admin.operating import Warn
from sayso import ConfigError

OURS = ("username", "name", "email", "tenant", "roles")

# Each field's headings, as `_key` writes them. Where a file has several, the earliest here is used.
_HEADINGS = {
    "username": ("username",),
    "login": ("userprincipalname", "login", "userlogin", "oktausername"),
    "name": ("name", "displayname", "userdisplayname", "userfullname", "user"),
    "given": ("firstname", "givenname", "userfirstname"),
    "family": ("lastname", "surname", "familyname", "userlastname"),
    "email": ("email", "mail", "primaryemail", "useremail"),
    "tenant": ("tenant",),
    "roles": ("roles",),
    "subject": ("subject", "objectid", "userid", "id"),
    "status": ("status", "userstatus", "oktauserstatus", "accountstatus"),
    "enabled": ("accountenabled", "enabled", "active"),
    "blocked": ("blockcredential", "suspended", "disabled"),
}
_FIELDS = {heading: field for field, headings in _HEADINGS.items() for heading in headings}
_SPELLINGS = {"role": "roles", "fullname": "name", "emailaddress": "email"}
_ALIKE = 0.75  # "rolse" is a slip for "roles", and "notes" is not

_YES, _NO = {"true", "yes", "1"}, {"false", "no", "0"}
# Okta's accounts that only wait for a password, or are locked for a while, are still staff's.
_ACTIVE = {"active", "enabled", "provisioned", "pendinguseraction", "recovery", "passwordreset"}
_ACTIVE |= {"passwordexpired", "lockedout"}
_INACTIVE = {"inactive", "disabled", "suspended", "archived", "deleted", "staged"}
_INACTIVE |= {"deprovisioned", "deactivated", "blocked", "terminated"}
# These are the values that mark an account as active, and as inactive, in each such field.
_MARKS = {"status": (_ACTIVE, _INACTIVE), "enabled": (_YES, _NO), "blocked": (_NO, _YES)}

# Direction marks and hints for line breaks come along with pasted text, and spell nothing.
_LAYOUT_MARKS = re.compile("[\xad\u061c\u200b\u200e\u200f\u202a-\u202c\u2066-\u2069\ufeff]")


@dataclass(frozen=True)
class Entry:
    line: int
    login: str  # a username, or an address from which one is made
    name: str
    email: str
    tenant: str
    roles: str
    subject: str


class Columns:
    """A file's header, which makes an entry of each row."""

    def __init__(self, headings: list[str], warn: Warn) -> None:
        self._headings, self._warn, self._warned = headings, warn, set[str]()
        self._keys = keys = [_key(each) for each in headings]
        self._index = {
            field: keys.index(present[0])
            for field, known in _HEADINGS.items()
            if (present := [each for each in known if each in keys])
        }
        self._marks = [index for index, key in enumerate(keys) if _FIELDS.get(key) in _MARKS]
        self._check_headings()

    def entry(self, line: int, row: list[str]) -> Entry | None:
        """Return the row's entry, or None if it marks the account as inactive."""
        keys = self._keys
        if any(cell.strip() and not (at < len(keys) and keys[at]) for at, cell in enumerate(row)):
            raise ConfigError(
                f"Line {line}: a cell has no column. Is a separator missing its quotes?"
            )
        cells = row + [""] * (len(keys) - len(row))
        if any(self._marks_as_inactive(line, index, cells[index]) for index in self._marks):
            return None
        given = dict.fromkeys(_HEADINGS, "")
        given |= {field: _tidied(cells[index]) for field, index in self._index.items()}
        logins = [given[field] for field in ("username", "login") if given[field]]
        # Entra gives a guest a login with #EXT# in it, which receives no mail.
        addresses = [each for each in logins if "@" in each and "#EXT#" not in each.upper()]
        return Entry(
            line=line,
            login=next(iter(logins), given["email"]),
            name=given["name"] or f"{given['given']} {given['family']}".strip(),
            email=given["email"] or next(iter(addresses), ""),
            tenant=given["tenant"],
            roles=_tidied(cells[self._index["roles"]].replace("\n", ",")) if given["roles"] else "",
            subject=given["subject"],
        )

    def _check_headings(self) -> None:
        used, absent = {*self._index.values(), *self._marks}, set(OURS[1:]) - self._index.keys()
        left_out = []
        for index, (heading, key) in enumerate(zip(self._headings, self._keys, strict=True)):
            if key in OURS and self._keys.count(key) > 1:
                raise ConfigError(f"The column {heading!r} is there twice.")
            if key and index not in used:
                if meant := difflib.get_close_matches(key, absent, cutoff=_ALIKE):
                    raise ConfigError(
                        f"The column {heading!r} is unknown. Did you mean {meant[0]}?"
                    )
                left_out.append(repr(heading))
        if left_out:
            self._warn(f"these columns are left out: {', '.join(left_out)}")

    def _marks_as_inactive(self, line: int, index: int, cell: str) -> bool:
        active, inactive = _MARKS[_FIELDS[self._keys[index]]]
        value, heading = _key(cell), self._headings[index]
        if not _tidied(cell) or value in active or value in inactive:
            return value in inactive
        unknown = f"{cell[:80]!r} under {heading!r} does not say whether the account is active"
        # In a list that the operator wrote, such a column may be about anything.
        if "username" not in self._index:
            raise ConfigError(f"Line {line}: {unknown}. Nobody was added.")
        if heading not in self._warned:
            self._warned.add(heading)
            self._warn(f"line {line}: {unknown}, so such rows are imported")
        return False


def field_of(heading: str) -> str | None:
    return _FIELDS.get(_key(heading))


def _key(text: str) -> str:
    """Return the text without case, punctuation, or the tags that Google puts after a heading."""
    key = re.sub(r"\[(required|read only)\]|[\W_]", "", text.casefold())
    return _SPELLINGS.get(key, key)


def _tidied(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _LAYOUT_MARKS.sub("", cell)).split())
