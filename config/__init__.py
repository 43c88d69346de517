"""Shipped graphs and hardware profiles."""
