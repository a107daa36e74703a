"""Direct and spillover effects on a network."""
