"""The two ends of the links between hosts. `run --host` adds them to a graph."""
