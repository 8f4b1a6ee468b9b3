"""What the machine is and what a process uses of it."""
