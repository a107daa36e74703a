"""Average effects where units do not affect one another."""
