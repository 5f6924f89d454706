"""Text cells to numbers, booleans, dates and levels."""
