"""Reading the audit logs of the server and of a guard."""
