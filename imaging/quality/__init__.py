"""Decides whether a dermoscopy frame is fit to be scored."""
