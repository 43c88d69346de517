"""Skin ultrasound on arrays, which are [sample, line] with the probe at the top."""
