"""Networks, the distributions that their outputs stand for, and averages of their weights."""
