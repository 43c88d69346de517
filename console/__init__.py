"""The bedside web application and its pages."""
