"""`spanbook triage`: which runs probably went wrong, where, and in what way."""
