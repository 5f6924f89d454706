"""Multiple imputation: filling the gaps, fitting each completed copy, and pooling the fits."""
