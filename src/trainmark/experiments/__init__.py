"""Planning cases, and driving workers through repeats and sweeps."""
