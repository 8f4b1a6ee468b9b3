"""What runs inside a user's own command. It needs only the standard library."""
