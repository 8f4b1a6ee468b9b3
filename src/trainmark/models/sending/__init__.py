"""A function from the caller's memory, on its way to the workers."""
