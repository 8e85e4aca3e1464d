"""Keeping an upstream's secrets out of all that comes from it, and out of the log.

An upstream may echo what it was given, in an answer, an error or a tool's description. This finds
a secret in the forms that `spellings` knows. It cannot find one that was disguised.
"""

import base64
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from decimal import Decimal
from functools import cache
from typing import TypeVar, cast
from urllib.parse import unquote, urlsplit

from sayso.gateway.config import UpstreamSettings
from sayso.gateway.spellings import HIDDEN, replacements

T = TypeVar("T")

MIN_LENGTH = 8  # a shorter value, such as "1" or "true", would be found in every answer
_MIN_SEGMENT = 16  # a shorter part of a URL's path is more likely a word than a key
_LIKE_A_KEY = re.compile(r"[\w+/=.~-]{20,}", re.ASCII)


class Secrets:
    def __init__(self, *upstreams: UpstreamSettings) -> None:
        found = {it for each in upstreams for it in _secrets_in(each) if len(it) >= MIN_LENGTH}
        self._longest_first = sorted(found, key=lambda each: (-len(each), each))
        self._replacements = [it for each in self._longest_first for it in replacements(each)]

    def hide(self, value: T) -> T:
        """Return a copy of a text or a JSON value, with each secret in it replaced."""
        return cast(T, self._hide(value)) if self._longest_first else value

    def _hide(self, value: object) -> object:
        if isinstance(value, dict):
            return {self._hide(name): self._hide(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._hide(each) for each in value]
        if isinstance(value, str):
            for pattern, hidden in self._replacements if len(value) >= MIN_LENGTH else ():
                value = pattern.sub(hidden, value)
        elif isinstance(value, int | Decimal) and str(value) in self._longest_first:
            return HIDDEN
        return value

    @contextmanager
    def hidden_in_logs(self) -> Iterator[None]:
        """Hide the secrets in every log record during the block, since libraries log URLs too."""
        _clean_every_log_record()
        _hidden_in_logs.append(self)
        try:
            yield
        finally:
            _hidden_in_logs.remove(self)


_hidden_in_logs: list[Secrets] = []


@cache  # so that it is done once
def _clean_every_log_record() -> None:
    make_record = logging.getLogRecordFactory()
    logging.setLogRecordFactory(lambda *parts, **options: _cleaned(make_record(*parts, **options)))


def _cleaned(record: logging.LogRecord) -> logging.LogRecord:
    if not (in_use := _hidden_in_logs.copy()):
        return record
    try:
        clean = text = logging.Formatter().format(copy(record))  # with its traceback
    except (TypeError, ValueError, KeyError):  # a mistaken log call must not fail its caller
        clean, text = f"{record.msg} {record.args}", ""
    for secrets in in_use:
        clean = secrets.hide(clean)
    if clean != text:
        record.msg, record.args, record.exc_info = clean, None, None
    return record


def _secrets_in(settings: UpstreamSettings) -> Iterator[str]:
    for name, value in (*settings.env.items(), *settings.headers.items()):
        if name not in settings.not_secret:
            yield from (value, value.strip(), *_credentials_in(value.strip()))
    # An HTTP API's URL is shown to approvers. An MCP server's often has a key in it.
    if settings.url and not settings.openapi and "url" not in settings.not_secret:
        url = urlsplit(settings.url)
        segments = url.path.split("/")
        yield from (url.query, *_values_of_pairs(url.query))
        yield from (each for each in segments if len(each) >= _MIN_SEGMENT)
        if max(map(len, segments)) >= MIN_LENGTH:  # /api/v1/mcp has no room for a key
            yield url.path


def _credentials_in(value: str) -> Iterator[str]:
    """Yield the parts of a value that are secret by themselves, as the token after "Bearer" is."""
    if found := re.fullmatch(r"([\w-]+) +(\S+)", value):  # RFC 9110 §11.4
        yield found[2]
        if found[1].lower() == "basic":
            with suppress(ValueError):
                pair = base64.b64decode(found[2]).decode()
                user, _, password = pair.partition(":")
                yield from (pair, password)
                if len(password) < MIN_LENGTH or _LIKE_A_KEY.fullmatch(user):  # as in "KEY:x"
                    yield user
    if found := re.match(r"[\w+.-]+://[^/:@]*:([^/]+)@", value):  # as in a database's URL
        yield from (found[1], unquote(found[1]))
    yield from _values_of_pairs(value)
    # This finds a key inside JSON, and each line of a PEM file, which a log gets one at a time.
    words = _LIKE_A_KEY.findall(value.replace(r"\n", " "))
    yield from (each for each in words if re.search("[0-9]", each))


def _values_of_pairs(text: str) -> Iterator[str]:
    """Yield each value of a query or a cookie."""
    for value in re.findall(r'=\s*"?([^;&,"\s]+)', text):
        yield from (value, unquote(value))
