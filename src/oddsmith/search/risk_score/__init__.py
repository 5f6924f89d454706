"""A risk score: a few conditions, each worth small whole points.

options.py    the conditions that are on offer
smooth.py     a smooth model of all the columns, and the likelihood near it as a quadratic
subsets.py    the best few conditions and their points, on that quadratic
ranking.py    among near equals, the score that ranks the rows best
"""
