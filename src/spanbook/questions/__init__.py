"""The public home of the results' types. Each is defined in its feature's folder."""
