"""The gateway under gunicorn: its settings, its worker, and what it prints at the start."""
