"""`spanbook prune`, `forget` and `audit`: delete data, and verify the trail that this leaves."""
