"""The system checks, which name a wrong set-up before the first request meets it."""

from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.db import router
from django.urls import Resolver404, resolve

from sayso import urls
from sayso.django import views
from sayso.django.loading import declared_guard, read_setting
from sayso.errors import ConfigError
from sayso.guard.stores.django import preparing


def check_setup(**_: object) -> list[CheckMessage]:
    """Return the first error, since each check relies on those before it, or else the warnings."""
    errors: dict[str, Callable[[], object]] = {
        "sayso.E001": read_setting,
        "sayso.E002": lambda: preparing.check_settings(read_setting()["DATABASE"]),
        "sayso.E003": _check_routers,
        "sayso.E004": declared_guard,
    }
    warnings = {"sayso.W001": _check_urls, "sayso.W002": _check_declarations}
    for name, check in errors.items():
        if fault := _fault_of(check):
            return [Error(fault, id=name)]
    faults = {name: _fault_of(check) for name, check in warnings.items()}
    return [Warning(fault, id=name) for name, fault in faults.items() if fault]


def _fault_of(check: Callable[[], object]) -> str | None:
    try:
        check()
    except ConfigError as fault:
        return str(fault)
    return None


def _check_routers() -> None:
    if not router.allow_migrate(alias := read_setting()["DATABASE"], "sayso"):
        raise ConfigError(f"A router keeps the app 'sayso' out of {alias!r}, the guard's database.")


def _check_urls() -> None:
    """Warn, and no more, because a proxy may change the path on the way."""
    if not getattr(settings, "ROOT_URLCONF", None):  # a worker's settings may serve no URL
        return
    resource = declared_guard().resource
    prefix = urls.path_of(resource)
    with suppress(Resolver404):
        match = resolve(f"{prefix}/openapi.json")
        if match.func is views.serve and match.kwargs["rest"] == "openapi.json":
            return
    route = f"{prefix}/".lstrip("/")
    raise ConfigError(
        f"Requests for {resource} do not reach the guard. "
        f'Add path("{route}", include("sayso.django.urls")) to urlpatterns.'
    )


def _check_declarations() -> None:
    if not declared_guard().declared:
        raise ConfigError("The guard has no action or tool. Declare one in an app's guarded.py.")
