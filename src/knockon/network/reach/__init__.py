"""How far a treatment reaches: the effect of one more treated unit in each ring."""
