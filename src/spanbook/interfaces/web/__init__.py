"""Serve the pages. Each is defined in its feature's `pages.py`."""
