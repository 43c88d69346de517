"""Dermatoscopes: each sends `frames`."""
