"""Pure functions of one run. The result depends on the set of its records and the time, never on their order."""
