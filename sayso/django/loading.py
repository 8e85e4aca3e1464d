"""Making the project's one guard from the setting SAYSO, and finding what is declared on it."""

import inspect
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS
from django.utils.module_loading import autodiscover_modules, import_string

from sayso.errors import ConfigError, from_environment
from sayso.guard import Guard
from sayso.guard.stores.django.store import DjangoStore

_KEYWORDS = inspect.signature(Guard).parameters
_KEYS = {"DATABASE", *(name.upper() for name in _KEYWORDS)} - {"SESSIONS"}
_VARIABLES = {"ISSUER": "SAYSO_ISSUER", "RESOURCE": "SAYSO_RESOURCE", "KEY": "SAYSO_RESOURCE_KEY"}
_OBJECTS, _HOOKS = ("BREAKER", "CLOCK", "HTTP_CLIENT"), ("IDENTIFY", "ALERT")
# A worker that started by itself would outlive a test's database, and go on in the real one.
_DEFAULTS = {"DATABASE": DEFAULT_DB_ALIAS, "WORKER": False}
_MAKING = threading.RLock()


class DjangoGuard(Guard):
    """A guard whose `sessions` is the alias of a database, and which the system checks can read."""

    @property
    def resource(self) -> str:
        return self._runtime.resource

    @property
    def declared(self) -> list[str]:
        return [*self._runtime.actions, *self._runtime.tools]

    def _store_for(self, sessions: Any, connections: int) -> DjangoStore:
        return DjangoStore(sessions, connections)


@cache
def declared_guard() -> DjangoGuard:
    """Return the guard, once each installed app's `guarded.py` has been imported."""
    autodiscover_modules("guarded")
    for key in _HOOKS:
        _check_hook(key, _imported(key, read_setting().get(key)))
    return configured_guard()


def configured_guard() -> DjangoGuard:
    with _MAKING:
        return _make_guard()


def read_setting() -> dict[str, Any]:
    """Return SAYSO with its defaults, or raise `ConfigError` for a key or a type that is wrong."""
    given = getattr(settings, "SAYSO", {})
    if not isinstance(given, dict):
        raise ConfigError("The setting SAYSO must be a dict.")
    defaults = {name.upper(): each.default for name, each in _KEYWORDS.items()} | _DEFAULTS
    for key, value in given.items():
        if key not in _KEYS:
            raise ConfigError(f"SAYSO has no key {key!r}. It has {', '.join(sorted(_KEYS))}.")
        kind = type(defaults[key])
        if kind in (bool, int, str) and type(value) is not kind:  # the text "False" is true
            raise ConfigError(f"SAYSO[{key!r}] must be of type {kind.__name__}.")
        if kind is int and value < 1:
            raise ConfigError(f"SAYSO[{key!r}] must be above zero.")
    return _DEFAULTS | given


@cache
def _make_guard() -> DjangoGuard:
    values = read_setting()
    unset = [key for key in _VARIABLES if not values.get(key)]
    values |= zip(unset, from_environment(*(_VARIABLES[key] for key in unset)), strict=True)
    values |= {key: _imported(key, values[key]) for key in _OBJECTS if key in values}
    values |= {key: _late(key, values[key]) for key in _HOOKS if isinstance(values.get(key), str)}
    values["SESSIONS"] = values.pop("DATABASE")
    return DjangoGuard(**{key.lower(): value for key, value in values.items()})


def _check_hook(key: str, hook: object) -> None:
    """Check what a dotted path names. The guard cannot, since it is given only `_late`."""
    if hook is not None and not callable(hook):
        raise ConfigError(f"SAYSO[{key!r}] must name a function.")
    if key == "IDENTIFY" and inspect.iscoroutinefunction(hook):
        raise ConfigError(f"SAYSO[{key!r}] runs in a transaction: use def, and not async def.")


def _late(key: str, path: str) -> Callable[..., Any]:
    """Import a hook only when it is called, because its module may import the guard."""
    return lambda *arguments: _imported(key, path)(*arguments)


def _imported(key: str, value: object) -> Any:
    """Return what a dotted path names, or any other value as it is."""
    try:
        return import_string(value) if isinstance(value, str) else value
    except ImportError as fault:
        raise ConfigError(f"SAYSO[{key!r}] cannot be imported: {fault}") from None
