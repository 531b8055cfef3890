"""`spanbook stats`: metrics across runs."""
