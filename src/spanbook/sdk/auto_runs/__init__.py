"""A run for each web request, pytest test, Celery task and notebook cell that does agent work."""
