"""What is particular to TensorFlow, with what it does on a GPU as far as a CPU can show."""
