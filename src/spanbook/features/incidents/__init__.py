"""`spanbook incidents`: when something changed, who or what accounts for it, and whether it has ended."""
