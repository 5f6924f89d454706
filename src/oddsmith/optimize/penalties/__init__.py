"""Ridge, lasso and elastic net: proximal Newton steps, each found exactly by an active set.

Each of m fits minimises, over coefficients b of k columns that are scaled to unit mean square,

    -loglik / weight + sum(l1 |b|) + sum(l2 b^2) / 2

A fit belongs to one of s samples: all the rows, or the training rows of a fold.
"""
