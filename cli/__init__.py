"""The `dermaflow` program: `app.py` gathers `commands/`, and the rest is what those work with."""
