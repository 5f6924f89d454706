"""Numbers only: the likelihood sums and what maximises them."""
