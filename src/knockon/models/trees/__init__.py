"""Honest trees on plain arrays: one grower for regression forests and causal forests."""
