"""From a request to its handler: routing, authentication, admission and the answer."""
