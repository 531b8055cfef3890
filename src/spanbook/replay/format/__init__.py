"""The recording's file format."""
