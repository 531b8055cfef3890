"""Serve a recording to a running program, in a sandbox."""
