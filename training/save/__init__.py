"""Fits the coefficients in imaging/save/coefficients: `python -m dermaflow.training.save`."""
