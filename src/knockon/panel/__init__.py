"""Effects from units that are seen more than once."""
