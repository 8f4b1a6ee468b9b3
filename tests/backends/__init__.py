"""The contract that every framework passes. What is particular to one is in its own package."""
