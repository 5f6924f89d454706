"""Tables shaped like the library's own results, for the tests of showing and saving."""

import numpy as np

from oddsmith.core.table import DisplayColumn, Format, TableData

NAN, INF = np.nan, np.inf

# Each level, and how it must read wherever it is shown.
AWKWARD = {
    text: text
    for text in [
        "<script>alert(1)</script>",
        "=1+1",
        "+x",
        "@x",
        "-2+3",
        "{=1+1}",
        "$x_1$",
        "[red]",
        "a|b",
        "50% & up",
        "*a* `b` ~c~ #1 ^2",
        "\\input{x}",
        "a--b 'c' \"d\", e",
        "&amp;",
        "_x0041_",
        "<r>x</r>",
        "http://example.org",
        "007",
        "café ≥ 5",
    ]
} | {"a\x1b[2Jb": "a\\x1b[2Jb", "a\nb\x00": "a\\nb\\x00", "\u202eab": "\\u202eab"}


def odds_table(conditions=("petal_length >= 5", "petal_width >= 1.7"), scale=1):
    numbers = {
        "yes": np.array([1, 3, 5, 41]) * scale,
        "no": np.array([97, 1, 2, 0]) * scale,
        "probability": [1 / 98, 3 / 4, 5 / 7, 1],
        "odds": [1 / 97, 3, 2.5, INF],
        "odds_ratio": [1, 291, 242.5, INF],
        "lower": [NAN, 9.871, 14.62, 312.4],
        "upper": [NAN, 16012.3, 12345.6, INF],
        "model_probability": [0.009381, 0.7269, 0.6182, 0.9978],
        "model_odds_ratio": [1, 281.2, 171.1, 48113.3],
    }
    columns = {name: np.arange(4) >> (i % 2) & 1 == 1 for i, name in enumerate(conditions)}
    columns |= {name: np.array(values) for name, values in numbers.items()}
    reference = {0: "reference"}
    shown = (
        *(DisplayColumn(name, name) for name in conditions),
        DisplayColumn("yes", "yes", Format.COUNT, group="Observed"),
        DisplayColumn("no", "no", Format.COUNT, group="Observed"),
        DisplayColumn("probability", "probability", Format.PERCENT, group="Observed"),
        DisplayColumn("odds", "odds", Format.RATIO, group="Observed"),
        DisplayColumn(
            "odds ratio (95% CI)",
            "odds_ratio",
            Format.RATIO,
            ("lower", "upper"),
            overrides=reference,
            group="Observed",
        ),
        DisplayColumn("probability", "model_probability", Format.PERCENT, group="Model"),
        DisplayColumn("odds ratio", "model_odds_ratio", Format.RATIO, group="Model"),
    )
    note = (
        "Observed odds ratios compare each pattern with the first, and have exact conditional "
        "limits. The model's come from multiplying its factors."
    )
    return TableData("Odds of species = virginica", columns, shown, (note,))


def ratio_table(terms=("race[white]", "race[black]", "lwt", "copy")):
    columns = {
        "term": np.array(terms, dtype=object),
        "events": np.array([23, 29, NAN, NAN]),
        "n": np.array([96, 115, NAN, NAN]),
        "odds_ratio": np.array([1, 2.2381, 0.98472, NAN]),
        "lower": np.array([NAN, 1.0114, 0.97149, NAN]),
        "upper": np.array([NAN, 4.9526, 0.99812, NAN]),
        "coef": np.array([0, 0.80563, -0.015398, NAN]),
        "p": np.array([NAN, 0.0496, 1e-7, NAN]),
    }
    instead = {0: "reference", 3: "aliased"}
    shown = (
        DisplayColumn("term", "term"),
        DisplayColumn("events/n", "events", Format.COUNT, denominator="n", nan_text=""),
        DisplayColumn(
            "odds ratio (95% CI)", "odds_ratio", Format.RATIO, ("lower", "upper"), overrides=instead
        ),
        DisplayColumn("log odds", "coef", Format.NUMBER),
        DisplayColumn("p", "p", Format.P),
    )
    return TableData("Odds ratios for low = 1", columns, shown, ("Wald intervals.",))


def level_table(levels=tuple(AWKWARD), label="level"):
    columns = {label: np.array(levels, dtype=object), "value": -0.5 - np.arange(len(levels))}
    shown = (
        DisplayColumn(label, label, group=label),
        DisplayColumn("value", "value", Format.NUMBER),
    )
    return TableData(label, columns, shown, (label,))


def long_table(rows):
    columns = {"row": np.arange(rows), "share": np.linspace(0, 1, rows)}
    shown = (
        DisplayColumn("row", "row", Format.COUNT),
        DisplayColumn("share", "share", Format.PERCENT),
    )
    return TableData("Long", columns, shown)
