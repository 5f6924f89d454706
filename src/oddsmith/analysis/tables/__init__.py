"""A model's own tables: odds ratios, descriptive statistics, predictions and points."""
