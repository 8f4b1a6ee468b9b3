"""Where a live step's time goes. This runs in a worker, or inside a user's script."""
