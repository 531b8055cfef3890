"""`spanbook diff`: align two runs and show what differs."""
