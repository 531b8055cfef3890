"""Append-only files of redacted records: one series per writing process."""
