"""Python functions in place of names: the caller's half of `models/sending`."""
