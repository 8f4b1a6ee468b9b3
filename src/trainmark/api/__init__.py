"""The Python functions, a module for each command. The command line is a thin layer over them.

A module's `perform` checks and does the command's work, for both. It takes the command's own
options, parsed, and those that it shares with `run`, as they were given.
"""
