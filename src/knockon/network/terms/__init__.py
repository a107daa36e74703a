"""The columns of both models."""
