"""Running text, labelled text and translations."""
