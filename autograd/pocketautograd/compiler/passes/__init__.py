"""From a graph to fused steps with planned memory."""
