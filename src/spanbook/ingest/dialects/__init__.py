"""Each framework's attributes to ours. A dialect runs before the gate, so it can still read content."""
