"""Small, equal images, which are held in memory."""
