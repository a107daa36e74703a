"""What the forest's speed comparisons and studies share: simulated designs, and grf."""
