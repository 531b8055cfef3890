"""What the money was wasted on, across sessions."""
