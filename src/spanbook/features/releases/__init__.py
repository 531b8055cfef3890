"""Comparing two releases, naming the cause of a regression, and guarding against its return."""
