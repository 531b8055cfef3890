"""Recorded text. It lives apart from the tables, so that it has its own permissions and can be deleted alone."""
