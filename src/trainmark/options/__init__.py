"""Each option, declared once."""
