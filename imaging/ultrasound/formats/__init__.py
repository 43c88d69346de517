"""Readers of scanner files and streams. Each yields `Echoes`, one frame at a time."""
