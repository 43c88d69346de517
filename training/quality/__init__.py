"""Fits the quality gate's network: `python -m dermaflow.training.quality --help`."""
