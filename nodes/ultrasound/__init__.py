"""Probes, which send `scans`, and what is done with them."""
