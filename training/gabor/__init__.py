"""The Gabor-CNN for melanoma."""
