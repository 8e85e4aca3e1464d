"""The authorization server: approvals, the OAuth endpoints, the directory and delivery."""
