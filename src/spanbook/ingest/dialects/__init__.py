"""Each framework's attributes to ours. A dialect runs before redaction, so it can read content."""
