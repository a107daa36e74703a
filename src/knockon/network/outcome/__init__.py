"""Outcome models, and their predictions under a policy."""
