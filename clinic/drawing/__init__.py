"""Frames with their findings drawn on them, for pictures and reports."""
