"""What is particular to JAX, with what it does on a GPU as far as a CPU can show."""
