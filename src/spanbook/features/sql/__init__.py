"""`spanbook sql`: the user's own queries."""
