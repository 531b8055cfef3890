"""The command line: parse, call a query, render."""
