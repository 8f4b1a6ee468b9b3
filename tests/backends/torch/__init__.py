"""What is particular to PyTorch, with what it does on a GPU as far as a CPU can show."""
