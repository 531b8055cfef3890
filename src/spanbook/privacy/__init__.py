"""Redaction, which every record passes before it reaches a buffer, a file or a socket."""
