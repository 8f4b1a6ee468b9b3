"""The process that trains: it holds the one timing loop and serves commands."""
