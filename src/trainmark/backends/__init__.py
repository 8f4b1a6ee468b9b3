"""One folder per framework: its native layers, training step and settings."""
