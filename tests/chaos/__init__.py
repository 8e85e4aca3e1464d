"""Purchases through replicas that are being killed, and a check of what came of them."""
