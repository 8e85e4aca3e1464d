"""Telling a waiting client that its request was decided."""
