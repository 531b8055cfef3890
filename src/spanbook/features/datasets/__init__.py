"""Data sets: the cases that an experiment tries."""
