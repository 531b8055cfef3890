"""Serving a recording to running code, under a guard."""
