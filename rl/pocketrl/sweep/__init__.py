"""Many training runs, on every core or on a Ray cluster: seeds of one setting, or a search for the best settings."""
