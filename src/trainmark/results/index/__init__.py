"""A SQLite index of a store. The records are the truth, so it is checked against them when read."""
