"""Agents, tools and retrieval as frameworks report them: one module for each, listed in `catalog.py`."""
