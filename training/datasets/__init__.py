"""Reads a dermoscopy data set in any of the layouts that people have."""
