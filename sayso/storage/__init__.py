"""What the server and a guard both store. Written once; each gets tables of its own."""
