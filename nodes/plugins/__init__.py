"""Nodes that are not Python."""
