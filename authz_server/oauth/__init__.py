"""The OAuth and CIBA endpoints."""
