make .venv/installed-clients
