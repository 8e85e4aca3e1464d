"""People and how they sign in, and which clients are disabled."""
