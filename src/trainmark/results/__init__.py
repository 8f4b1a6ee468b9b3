"""Stored records, and the figures that are worked out from them."""
