"""The team's results server."""
