"""Job descriptions for cluster schedulers."""
