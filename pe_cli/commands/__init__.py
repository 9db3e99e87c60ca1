"""One click command a file. Heavy imports wait until a command runs."""
