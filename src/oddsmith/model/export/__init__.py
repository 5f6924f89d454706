"""A model as one expression tree, which is then printed as SQL or as JavaScript."""
