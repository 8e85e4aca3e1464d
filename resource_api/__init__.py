"""The sample: a distributor's purchasing API on the guard, and a simulated supplier."""
