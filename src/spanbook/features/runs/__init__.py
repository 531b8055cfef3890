"""`spanbook runs`, `sessions` and `logs`: the lists."""
