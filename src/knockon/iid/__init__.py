"""Effects when units do not affect one another: AIPW and its relatives."""
