"""The Python functions, a module for each command. The command line is a thin layer over them."""
