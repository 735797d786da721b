"""Loading and calling native code."""
