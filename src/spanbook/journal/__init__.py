"""Append-only files of gated records: one series per writing process."""
