"""One module for each command or group of `sayso`. Each is imported only when it is used."""
