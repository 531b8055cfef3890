"""`spanbook digest`: what went wrong in one run, and where its time and money went."""
