"""What estimators return, and what can be asked of any result."""
