"""Telling waiting clients that a request was decided, and people that one is waiting."""
