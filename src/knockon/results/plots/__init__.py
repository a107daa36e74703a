"""Drawing from plain tables."""
