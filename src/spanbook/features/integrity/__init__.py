"""`spanbook check`: whether a run's spans agree with each other."""
