"""The `keys` commands, and the page on which an admin makes and revokes keys."""
