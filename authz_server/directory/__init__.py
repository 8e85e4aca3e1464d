"""People, their sessions, and which clients are disabled."""
