"""From fused steps to vectorised loops."""
