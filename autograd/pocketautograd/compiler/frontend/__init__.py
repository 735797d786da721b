"""From a Python function to a graph, and when that graph goes out of date."""
