"""Experiments: the user's code, tried on each case of a data set."""
