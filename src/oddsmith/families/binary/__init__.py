"""A yes/no outcome, or events out of trials."""
