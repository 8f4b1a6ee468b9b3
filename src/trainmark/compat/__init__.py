"""Front ends with the flags and output of the tools that trainmark replaces."""
