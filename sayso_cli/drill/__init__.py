"""The poisoned-catalog test: what a tricked agent does, and what the system lets it."""
