"""How much work may wait for either database, and for how long."""

MAX_WAITING = 10_000
WAIT_SECONDS = 10


class Overloaded(Exception):
    """More work is waiting than the database can be expected to do in time."""
