"""Internal validation, by the bootstrap and by cross-validation."""
