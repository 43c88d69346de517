"""Dermatoscopes: finding them, capturing from them, and simulating one."""
