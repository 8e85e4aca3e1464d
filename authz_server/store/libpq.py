"""How we connect to PostgreSQL, for the pool, for LISTEN and for pg_dump alike."""

from typing import Any

from sqlalchemy import make_url

# A host that vanishes is noticed within about half a minute, and not after the system's two hours.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# Or a process that dies holding a row would have all the others queue behind it.
TIME_LIMITS = "SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'"


def parameters(database_url: str) -> dict[str, Any]:
    """libpq's keywords. It would misread the URL as SQLAlchemy spells it."""
    url = make_url(database_url).set(drivername="postgresql+psycopg")
    return _DEFAULTS | dict(url.get_dialect()().create_connect_args(url)[1])
