"""The AUC of a model of pure noise, which an honest validation puts at 0.5.

Run it as `python -m benchmarks.noise_auc`.
"""

import warnings

import numpy as np

import oddsmith as om

ROWS, COLUMNS, SEEDS, RESAMPLES = 200, 20, 200, 200


def aucs(seed):
    random = np.random.default_rng(seed)
    data = {f"x{at}": random.normal(size=ROWS) for at in range(COLUMNS)}
    model = om.fit("y ~ .", data | {"y": random.random(ROWS) < 0.5})
    folds, bootstrap = model.validate(), model.validate(bootstrap=RESAMPLES)
    return folds["apparent"][0], bootstrap["corrected"][0], folds["corrected"][0]


def main():
    warnings.simplefilter("ignore", om.OddsmithWarning)
    found = np.array([aucs(seed) for seed in range(SEEDS)])
    print(f"{ROWS} rows, {COLUMNS} columns of noise: the mean AUC of {SEEDS} data sets")
    for name, each in zip(("Apparent", "Bootstrap", "Cross-validation"), found.T, strict=True):
        print(f"{name:<17} {each.mean():.3f} (standard error {each.std() / SEEDS**0.5:.3f})")


if __name__ == "__main__":
    main()
