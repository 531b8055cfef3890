"""Alerts: the rules that `serve --alerts` follows and `spanbook alerts` checks once, and their messages."""
