"""Checking that `sessions` makes a new session for each transaction."""

import inspect
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session

from sayso.errors import ConfigError

_FACTORY = "Give sessionmaker(engine), or async_sessionmaker(engine)."
_SCOPED = (
    "Give its session_factory. For Flask-SQLAlchemy's db.session, use sayso.guard.flask.FlaskGuard."
)
# What people give by mistake. These go by name, since importing them would need their libraries.
_INSTEAD = {
    "sqlalchemy.scoped_session": ("a scoped session", _SCOPED),
    "sqlalchemy.async_scoped_session": ("a scoped session", "Give its session_factory."),
    "sqlalchemy.Engine": ("an engine", "Give sessionmaker(engine)."),
    "sqlalchemy.AsyncEngine": ("an engine", "Give async_sessionmaker(engine)."),
    "sqlalchemy.Session": ("one session", "Give the sessionmaker that made it."),
    "sqlalchemy.AsyncSession": ("one session", "Give the async_sessionmaker that made it."),
    "flask_sqlalchemy.SQLAlchemy": (
        "Flask's extension",
        "Give db.session to sayso.guard.flask.FlaskGuard.",
    ),
    "django": ("Django's", "For Django, install the guard as an app: see docs/django.md."),
}


def check_is_a_factory(sessions: object) -> None:
    """Refuse what is plainly no factory. It is not called, since its engine may not exist yet."""
    for kind in type(sessions).__mro__:
        library = kind.__module__.partition(".")[0]
        if mistake := _INSTEAD.get(f"{library}.{kind.__name__}") or _INSTEAD.get(library):
            raise _refusal(f"is {mistake[0]}", mistake[1])
    if not callable(sessions):
        raise _refusal(f"is of type {type(sessions).__name__}")
    unwrapped = inspect.unwrap(sessions)
    if inspect.isgeneratorfunction(unwrapped) or inspect.isasyncgenfunction(unwrapped):
        raise _refusal("yields one", "Give the sessionmaker that it calls.")


def check_makes_new_sessions(sessions: Callable[[], Any]) -> None:
    made = sessions()
    if not isinstance(getattr(made, "sync_session", made), Session):
        raise _refusal(f"returns a value of type {type(made).__name__}")
    if made is sessions():
        raise _refusal("returns the same one again")


def engine_of(sessions: Callable[[], Any]) -> Engine:
    try:
        engine: Engine = sessions().get_bind().engine
    except UnboundExecutionError:
        raise ConfigError(
            "The guard needs to know in which database to keep its tables. Give the sessionmaker "
            "that engine as `bind`, beside any `binds`."
        ) from None
    return engine


def _refusal(fault: str, advice: str = _FACTORY) -> ConfigError:
    return ConfigError(
        f"sessions must make a new SQLAlchemy session at each call, but this {fault}. {advice}"
    )
