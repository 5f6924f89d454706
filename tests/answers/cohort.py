"""A simulated cohort that suits every kind of model. R's answers to it are in the tests."""

import numpy as np
import pandas as pd


def simulate(n=900):
    random = np.random.default_rng(20)
    data = pd.DataFrame(
        {
            "drug": random.integers(0, 2, n),
            "sex": random.integers(0, 2, n),
            "age": random.integers(30, 85, n),
            "bmi": random.normal(27, 4, n).round(1),
            "region": random.choice(["east", "north", "west"], n),
            "site": np.arange(n) // 30,
            "stratum": np.arange(n) // 150,
            "pair": np.arange(n) // 6,
            "weight": random.uniform(0.5, 2, n).round(2),
        }
    )
    latent = data.drug * (0.9 * (data.region == "west") - 0.6) + 0.03 * (data.age - 60)
    latent += 0.05 * (data.bmi - 27) + 0.6 * np.sin(data.site) - random.logistic(size=n)
    return data.assign(died=(latent > 0).astype(int), grade=np.digitize(latent, [-0.5, 1]))


def stack(data):
    """Four copies that differ in a third of their values of bmi, and a tenth of their regions."""
    random, copies = np.random.default_rng(1), []
    for copy in range(4):
        bmi = data.bmi.mask(data.index % 3 == 0, random.permutation(data.bmi))
        region = data.region.mask(data.index % 10 == 0, random.permutation(data.region))
        copies.append(data.assign(bmi=bmi, region=region, copy=copy))
    return pd.concat(copies, ignore_index=True)


COHORT = simulate()
STACKED = stack(COHORT)
# By kind: the outcome, any further term, the data and the options of `fit`.
KINDS = {
    "binary": ("died", "", COHORT, {}),
    "multinomial": ("grade", "", COHORT, {"family": "multinomial"}),
    "ordinal": ("grade", "", COHORT, {"family": "ordinal"}),
    "matched": ("died", "", COHORT, {"matched": "pair"}),
    "random intercept": ("died", " + (1 | site)", COHORT, {}),
    "cluster": ("died", "", COHORT, {"cluster": "site", "small_sample": False}),
    "gee": (
        "died",
        "",
        COHORT,
        {"cluster": "site", "correlation": "exchangeable", "small_sample": False},
    ),
    "survey": (
        "died",
        "",
        COHORT,
        {"weights": "weight", "strata": "stratum", "cluster": "site", "subset": "age >= 40"},
    ),
    "imputed": ("died", "", STACKED, {"imputed": "copy"}),
}


def fit_kind(kind, terms):
    import oddsmith as om

    outcome, more, data, options = KINDS[kind]
    return om.fit(f"{outcome} ~ {terms}{more}", data, **options)
