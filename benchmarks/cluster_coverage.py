"""How often 95% cluster intervals hold the true log odds ratio.

Run: python benchmarks/cluster_coverage.py [trials] [clusters ...]

The clusters' intercepts are normal with an SD of 0.5. One exposure is given to half of the
clusters, or to a few, and one varies within them.
The truth is the population-averaged coefficient.
"""

import sys
import warnings
from itertools import product

import numpy as np
from scipy.special import expit

import oddsmith as om

FORMULA, INTERCEPT, EFFECTS, SD = "y ~ between + within", -0.7, np.array([0.5, 0.4]), 0.5
METHODS = {
    "default": {},
    "GEE": {"correlation": "exchangeable"},
    "uncorrected": {"small_sample": False},
}


def averaged_effects():
    """Fit the four exposure groups' exact risks, averaged over the intercepts by quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    exposures = np.array(list(product([0, 1], repeat=2)))
    risks = expit(INTERCEPT + (exposures @ EFFECTS)[:, None] + SD * nodes) @ weights / weights.sum()
    table = dict(zip(["between", "within"], exposures.T, strict=True))
    table |= {"y": np.rint(risks * 1e8), "n": np.full(4, 1e8)}
    return om.fit(FORMULA, table, trials="n").coefficients()["coef"][1:]


def simulate(rng, clusters, unequal, exposed):
    """Unequal sizes are log-normal, with a coefficient of variation of 0.8."""
    sizes = rng.lognormal(np.log(40), 0.7, clusters) if unequal else np.full(clusters, 50)
    site = np.repeat(np.arange(clusters), np.maximum(sizes, 10).astype(int))
    between = site % 2 if exposed is None else (site < exposed) * 1
    within = rng.integers(2, size=len(site))
    log_odds = INTERCEPT + EFFECTS @ [between, within] + rng.normal(0, SD, clusters)[site]
    y = rng.random(len(site)) < expit(log_odds)
    return {"site": site, "between": between, "within": within, "y": y}


def coverage(clusters, unequal, trials, options, exposed=None):
    """For each exposure, among the trials that gave an interval; and how many those were."""
    rng, truth, limits = np.random.default_rng(clusters), averaged_effects(), []
    for _ in range(trials):
        data = simulate(rng, clusters, unequal, exposed)
        try:
            table = om.fit(FORMULA, data, cluster="site", **options).coefficients()
        except om.OddsmithError:
            continue
        limits.append([table["lower"][1:], table["upper"][1:]])
    lower, upper = np.array(limits).transpose(1, 0, 2)
    given = np.isfinite(lower).sum(axis=0)
    return ((lower < truth) & (truth < upper)).sum(axis=0) / np.maximum(given, 1), given.min()


def main():
    trials, *counts = map(int, sys.argv[1:] or [1000])
    warnings.simplefilter("ignore", om.OddsmithWarning)
    print("clusters  sizes    method       between  within  intervals")
    for clusters, unequal, method in product(counts or [6, 10, 20, 50], [False, True], METHODS):
        (between, within), given = coverage(clusters, unequal, trials, METHODS[method])
        sizes = "unequal" if unequal else "equal"
        print(f"{clusters:8}  {sizes:7}  {method:11}  {between:7.1%}  {within:6.1%}  {given:9}")
    print("clusters  exposed  between (unequal sizes)")
    for clusters, exposed in product([20, 40], [2, 3, 5]):
        (between, _), _ = coverage(clusters, True, trials, {}, exposed)
        print(f"{clusters:8}  {exposed:7}  {between:7.1%}")


if __name__ == "__main__":
    main()
