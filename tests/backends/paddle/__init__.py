"""What is particular to Paddle, with what it does on a GPU as far as a CPU can show."""
