"""Recording a run, and feeding a graph from what is on disk."""
