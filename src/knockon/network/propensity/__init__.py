"""The chance of each unit's own treatment and exposure, and weights from it."""
