"""The history of system prompts."""
