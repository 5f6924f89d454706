"""Tables as sources: those in memory, and those that are read a piece at a time."""
