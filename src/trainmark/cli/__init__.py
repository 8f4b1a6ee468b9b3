"""The command line: a module for each command.

Its `main` takes the command's own options, parsed, and those that it shares with `run`, as they
were given. It returns the exit status.
"""
