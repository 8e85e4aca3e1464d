"""`sayso demo`: the server, the sample API and its supplier on localhost, and an agent."""
