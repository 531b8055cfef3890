"""`spanbook backup`."""
