"""`spanbook doctor`: checks that recording, privacy and delivery work, by trying them or from the stored data."""
