"""`spanbook score`: verdicts, scores and feedback."""
