"""Where results leave the graph."""
