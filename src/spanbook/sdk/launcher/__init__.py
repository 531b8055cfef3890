"""`spanbook run`: start a command with every Python process in it recording."""
