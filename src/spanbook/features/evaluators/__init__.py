"""`spanbook evaluate`: functions, rules and model judges that score runs."""
