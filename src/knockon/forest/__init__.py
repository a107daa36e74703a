"""Causal forests: effects that vary from unit to unit, and what to ask of them after the fit."""
