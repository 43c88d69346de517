"""Built-in nodes. The type `family.kind` is the one node class in `family/kind.py`."""
