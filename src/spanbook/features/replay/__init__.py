"""`spanbook replay`: walk through a run, or run a program against its recording."""
