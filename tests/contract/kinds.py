"""Every kind of model. A line in `KINDS` puts a kind through the contract suite and in the manual.

To write the manual's table again: `python tests/contract/kinds.py`.
"""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om
from oddsmith.api.capabilities import CAPABILITIES

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "capabilities.md"
TABLE_START = "| Name |"


def simulate(n=600):
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "x": random.normal(size=n).round(1),
            "flag": random.integers(0, 2, n),
            "group": random.choice(["a", "b", "c"], n),
            "site": random.integers(0, 30, n),
            "weight": random.uniform(0.5, 2, n),
            "count": random.integers(1, 4, n),
        }
    )
    log_odds = 1.5 * (data.x >= 0) + 1.2 * data.flag + 0.5 * (data.group == "c") - 1.5
    latent = log_odds - random.logistic(size=n)
    data["clustered"] = latent + np.sin(data.site) > 0
    return data.assign(y=(latent > 0).astype(int), grade=np.digitize(latent, [0, 1.5]))


DATA = simulate()


@dataclass(frozen=True)
class Kind:
    make: Callable  # From data and further options of the fit.
    heading: str | None = None  # Of its column in the manual, if it has one.
    counts: bool = True  # Whether it takes `counts=`.
    tolerance: float = 1e-6


def fit(formula="y ~ x + (flag == 1) + group", function=om.fit, **options):
    return partial(function, formula, **options)


def loaded(data, **options):
    return pickle.loads(pickle.dumps(fit()(data, **options)))


def imputed(data, formula="y ~ x + (flag == 1) + group", **options):
    """The draws follow the order of the rows, so they are put in one."""
    data = data.sort_index().assign(x=lambda d: d.x.mask(d.site < 5))
    return om.fit(formula, data, impute=om.Impute(m=3, cycles=2), **options)


def known_odds(_data):
    return om.from_odds(0.2, {"x": 2, "flag == 1": 3})


KINDS = {
    "ml": Kind(fit(), "Ordinary"),
    "firth": Kind(fit(method="firth")),
    "flic": Kind(fit(method="flic")),
    "robust": Kind(fit(robust=True)),
    "weights": Kind(fit(weights="weight")),
    "cluster": Kind(fit(cluster="site"), "Sandwich"),
    "gee": Kind(fit(cluster="site", correlation="exchangeable"), "GEE"),
    "survey": Kind(fit(weights="weight", strata="flag", cluster="site")),
    "ordinal survey": Kind(fit("grade ~ x + (flag == 1) + group", family="ordinal", strata="site")),
    "ascent": Kind(fit(method=om.GradientAscent()), "Ascent", tolerance=1e-4),
    "unconverged ascent": Kind(fit(method=om.GradientAscent(rate=1e-4, steps=3))),
    "ridge": Kind(fit(method=om.Ridge(0.01))),
    "lasso": Kind(fit(method=om.Lasso(0.01)), "Penalised"),
    "multinomial": Kind(
        fit("grade ~ x + (flag == 1) + group", family="multinomial"), "Multinomial"
    ),
    "multinomial firth": Kind(fit("grade ~ x + flag + group", family="multinomial", method="flic")),
    "ordinal": Kind(fit("grade ~ x + (flag == 1) + group", family="ordinal"), "Ordinal"),
    "ordinal firth": Kind(fit("grade ~ x + flag + group", family="ordinal", method="flic")),
    "multinomial ridge": Kind(
        fit("grade ~ x + flag + group", family="multinomial", method=om.Ridge(0.01))
    ),
    "ordinal ridge": Kind(fit("grade ~ x + flag + group", family="ordinal", method=om.Ridge(0.01))),
    "matched": Kind(fit(matched="site"), "Matched"),
    "matched firth": Kind(fit(matched="site", method="firth", robust=True)),
    "random intercept": Kind(
        fit("clustered ~ x + (flag == 1) + group + (1 | site)"), "Random intercept"
    ),
    "random intercept near 0": Kind(fit("y ~ x + (flag == 1) + group + (1 | site)")),
    "imputed": Kind(imputed, "Imputed", counts=False),
    "imputed ordinal": Kind(
        partial(imputed, formula="grade ~ x + flag + group", family="ordinal"), counts=False
    ),
    "found": Kind(fit("y ~ x + (flag == 1) + group", om.find_conditions), "Found"),
    "risk score": Kind(fit("y ~ x + flag + group", om.risk_score), "Risk score"),
    "scorecard": Kind(fit("y ~ x + flag + group", om.scorecard), "Scorecard"),
    "loaded": Kind(loaded, "Loaded"),
    "known odds": Kind(known_odds, "Known odds", counts=False),
}


def make(kind, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", om.OddsmithWarning)
        return KINDS[kind].make(data, **options)


@cache
def model_of(kind):
    return make(kind, DATA)


def manual_table():
    """One row for each set of members that work with the same kinds of model."""
    shown = {kind.heading: model_of(name) for name, kind in KINDS.items() if kind.heading}
    rows = {}
    for name in CAPABILITIES:
        marks = tuple("yes" if model.supports(name) else "-" for model in shown.values())
        rows.setdefault(marks, []).append(f"`{name.removesuffix('()')}`")
    lines = [f"{TABLE_START} {' | '.join(shown)} |", "|---" * (len(shown) + 1) + "|"]
    lines += [f"| {', '.join(names)} | {' | '.join(marks)} |" for marks, names in rows.items()]
    return "\n".join(lines)


def manual_with_table():
    before, _, rest = MANUAL.read_text("utf-8").partition(TABLE_START)
    return before + manual_table() + "\n\n" + rest.partition("\n\n")[2]


if __name__ == "__main__":
    MANUAL.write_text(manual_with_table(), "utf-8")
