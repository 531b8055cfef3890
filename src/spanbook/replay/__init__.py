"""Record the inputs that a program reads, and play them back to it."""
