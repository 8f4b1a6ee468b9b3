"""Models as trees of layer descriptions, with their weights and optimizers."""
