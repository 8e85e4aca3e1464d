"""The server's database: its tables, and how a request gets its one transaction."""
