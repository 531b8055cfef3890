"""Results in words, as the command line and the pages both say them."""
