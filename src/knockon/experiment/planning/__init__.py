"""Before an experiment: its clusters, its assignment and its power."""
