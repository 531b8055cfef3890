"""`spanbook export`: write stored runs to files."""
