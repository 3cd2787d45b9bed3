"""The command line: one module per command, each quick to import."""
