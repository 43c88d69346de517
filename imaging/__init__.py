"""Functions on arrays. Nothing here knows of messages or processes."""
