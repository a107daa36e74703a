"""After an experiment: the difference between the arms, and room for spillover."""
