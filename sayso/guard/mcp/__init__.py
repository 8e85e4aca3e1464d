"""The same operations, over MCP."""
