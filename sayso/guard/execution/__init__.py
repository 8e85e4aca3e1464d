"""After an approval: spending it, the outside effect, and what becomes of that."""
