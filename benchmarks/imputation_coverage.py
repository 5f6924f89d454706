"""Bias and coverage after multiple imputation, beside complete cases and R's mice.

    python -m benchmarks.imputation_coverage [STUDIES [STUDIES_FOR_MICE]]

The model has a condition on a skewed column, a spline and an interaction. Each of their columns is
missing at random in about 30% of rows, and a further covariate in 14%, given the outcome and
observed values, so that complete cases are biased in all three. `Rscript` must be on the path.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import oddsmith as om

ROWS, IMPUTATIONS = 2000, 10
FORMULA = "y ~ (a >= 1.5) + spline(b, knots=[-1, 0, 1]) + c * g + z"
TRUTH = {"a >= 1.5": 1.0, "spline(b)[1]": -0.8, "spline(b)[2]": 1.2, "c:g": 0.8, "g": 0.5, "z": 0.5}

# Its defaults, and then the same terms. Prints each study's estimates and limits.
MICE = """
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
bend <- function(x) (pmax(x + 1, 0)^3 - 2 * pmax(x, 0)^3 + pmax(x - 1, 0)^3) / 4
terms <- c("I(a >= 1.5)TRUE", "b", "bend(b)", "c:g", "g", "z")
studies <- read.csv(arguments[1])
for (study in split(studies[-1], studies$study)) {
  copies <- mice(study, m = as.integer(arguments[2]), printFlag = FALSE, seed = 1)
  fits <- with(copies, glm(y ~ I(a >= 1.5) + b + bend(b) + c * g + z, binomial))
  pooled <- pool(fits)$pooled
  pooled <- pooled[match(terms, pooled$term), ]
  margin <- qt(0.975, pooled$df) * sqrt(pooled$t)
  cat(pooled$estimate, pooled$estimate - margin, pooled$estimate + margin, "\\n")
}
"""


def study(seed, rows=ROWS):
    """The data before and after values go missing."""
    random = np.random.default_rng(seed)
    z, g = random.normal(size=rows), random.integers(0, 2, rows)
    a = np.exp(0.3 * z + 0.6 * random.normal(size=rows))
    b = 0.4 * z + 0.9 * random.normal(size=rows)
    c = 0.3 * b + 0.4 * g + random.normal(size=rows)
    bend = sum(x * np.maximum(b - knot, 0) ** 3 for x, knot in ((1, -1), (-2, 0), (1, 1))) / 4
    terms = np.column_stack([a >= 1.5, b, bend, c * g, g, z])
    y = (random.random(rows) < expit(terms @ list(TRUTH.values()) - 1.5)).astype(int)
    full = pd.DataFrame({"y": y, "a": a, "b": b, "c": c, "g": g, "z": z})

    def with_gaps(column, log_odds):
        return full[column].mask(random.random(rows) < expit(log_odds))

    # Each depends only on the outcome and on what is observed of the columns before it.
    seen_c = with_gaps("c", -1.2 + y * (g + 0.3))
    seen_a = with_gaps("a", -1.2 + y * g * (0.5 + seen_c.fillna(0)))
    seen_b = with_gaps("b", -1.1 + y * 1.5 * (seen_a >= 1.5))
    seen_z = with_gaps("z", -2.5 + y * 1.5 * seen_b.abs().fillna(0))
    return full, full.assign(a=seen_a, b=seen_b, c=seen_c, z=seen_z)


def estimates(data, **options):
    """The estimates, then their lower and upper limits."""
    table = om.fit(FORMULA, data, **options).coefficients().to_pandas().set_index("term")
    return table.loc[list(TRUTH), ["coef", "lower", "upper"]].to_numpy().T


def mice_estimates(studies):
    with tempfile.TemporaryDirectory() as folder:
        stacked = pd.concat(studies, keys=range(len(studies)), names=["study"]).droplevel(1)
        stacked.to_csv(path := Path(folder, "studies.csv"))
        Path(folder, "mice.R").write_text(MICE)
        text = subprocess.check_output(["Rscript", Path(folder, "mice.R"), path, str(IMPUTATIONS)])
    return np.array(text.split(), float).reshape(len(studies), 3, -1)


def row(method, results):
    """Each term's bias and coverage in percent, with their Monte Carlo errors."""
    (found, lower, upper), truth = np.moveaxis(results, 1, 0), np.array(list(TRUTH.values()))
    cells = [
        [f"{100 * x.mean():{form}} ({100 * x.std(ddof=1) / np.sqrt(len(x)):.1f})" for x in each.T]
        for each, form in ((found / truth - 1, "+.1f"), ((lower < truth) & (truth < upper), ".1f"))
    ]
    for measure, texts in zip(("bias", "coverage"), cells, strict=True):
        print(f"| {method} | {len(found)} | {measure} | {' | '.join(texts)} |", flush=True)


def main(count=400, for_mice=50):
    warnings.simplefilter("ignore", om.OddsmithWarning)
    full, gapped = zip(*map(study, range(count)), strict=True)
    print(f"| Method | Studies | % | {' | '.join(TRUTH)} |\n{'|---' * (len(TRUTH) + 3)}|")
    row("No gaps", np.array([estimates(each) for each in full]))
    row("Complete cases", np.array([estimates(each) for each in gapped]))
    imputed = (estimates(x, impute=om.Impute(IMPUTATIONS, seed=at)) for at, x in enumerate(gapped))
    row("Oddsmith", np.array(list(imputed)))
    if for_mice:
        row("mice", mice_estimates(gapped[:for_mice]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
