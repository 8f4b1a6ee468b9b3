"""The built-in models, a family to a file."""
