make .venv/installed-frameworks
