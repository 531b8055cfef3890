"""`spanbook reprice`: price the stored calls again."""
