"""Text to a typed tree; a tree to values on a batch, to its name, and to SQL."""
