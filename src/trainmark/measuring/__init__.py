"""One live case, from start-up to its record."""
