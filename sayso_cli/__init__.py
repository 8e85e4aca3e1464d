"""The `sayso` command and the demo: the one place that wires the parts together."""
