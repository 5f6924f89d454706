"""A figure's caption, from the calls that made it."""

import re
from collections.abc import Iterable, Mapping, Sequence

from oddsmith.analysis.labels import as_prose, in_prose, known_labels
from oddsmith.present.report.analysis import Analysis

# The title, unless it is that of the table drawn; and how to read the figure.
_CAPTIONS = {
    "forest": ("", "Squares are point estimates."),
    "subgroups": ("", "Larger squares are more precise estimates."),
    "calibration": ("", "The histogram shows the predicted risks."),
    "nomogram": (
        "Nomogram",
        "Read each variable's points on the top scale, add them, and read the risk below the "
        "total.",
    ),
    "proportional_odds": (
        "Odds ratios at each threshold of the outcome",
        "Squares are from the proportional odds model, and circles from binary models.",
    ),
    "random_effects": ("Random intercepts, as odds ratios against the average group", ""),
    "odds_table": ("Observed and fitted odds ratios by covariate pattern", ""),
    "sigmoid": ("Covariate patterns on the logistic curve", ""),
    "explain": ("Contribution of each term to one prediction", ""),
    "scatter": ("Observations by outcome", ""),
    "threshold": ("Profile log-likelihood of the threshold", ""),
    "bins": ("Points by bin", ""),
    "scores": ("Score distributions of goods and bads", ""),
    "ks": ("Cumulative score distributions, with the Kolmogorov-Smirnov statistic", ""),
    "convergence": ("Convergence of gradient ascent", ""),
    "path": ("Coefficient paths by penalty strength", ""),
    "influence": ("Deviance residuals against leverage", ""),
    "imputed_values": ("Observed and imputed values", ""),
    "imputation_trace": ("Trace plot of the imputed values", ""),
}
_LINES = "Lines are {} confidence intervals."
_INTERVALS = dict.fromkeys(("forest", "subgroups", "proportional_odds", "random_effects"), _LINES)
_INTERVALS["curve"] = "The band is the pointwise {} confidence interval."
# What a note tells the user to call next, which means nothing to a paper's reader.
_ADVICE = re.compile(r": (see|use) (om\.\w+|\w+\(\))[^.]*(?=\.)| Choose values with at=\.")


def manuscript_note(notes: Iterable[str], labels: Mapping[str, str]) -> str:
    """A table's notes as one paragraph, for readers who do not have the program."""
    text = " ".join(filter(None, notes))
    text = re.sub(r"(?<=\d )row(?=s?\b)", "observation", _ADVICE.sub("", text))
    return as_prose(text, labels)


def figure_caption(
    analyses: Sequence[Analysis], title: str, labels: Mapping[str, str], of_model: str = ""
) -> str:
    """`title` replaces the usual one and `of_model`. A figure made elsewhere has nothing more."""
    if not analyses or (model := analyses[0].model) is None:
        return title
    plot, names = (
        analyses[0].name.removeprefix("plot."),
        known_labels(model.design, in_prose(labels)),
    )
    usual, reading = _CAPTIONS.get(plot, ("", ""))
    drawn = next((each for each in analyses if each.table is not None), None)
    table = drawn.table if drawn else None
    notes = list(table.notes) if table else []
    if plot == "curve":
        risk = analyses[0].arguments.get("risk")
        column = names.variable(name := str(analyses[0].arguments["column"]))
        usual = f"{'Standardised risk' if risk else 'Odds ratio'} by {column}"
        notes = notes if risk else [note.partition(" The risk")[0] for note in notes]
        reading = "Triangles mark the knots." * any(
            each.knots and each.name == f"spline({name})" for each in model.design.factors
        )
    if plot in _INTERVALS and model.covariance.known:
        level = 100 * float(str(analyses[0].arguments.get("level", 0.95)))
        reading = f"{reading} {_INTERVALS[plot].format(f'{level:.6g}%')}".lstrip()
    usual = usual or (
        as_prose(names.text(table.title), labels) if table else plot.replace("_", " ").capitalize()
    )
    first = f"{(title or usual + of_model).rstrip('.')}."
    if "labels" not in (drawn.arguments if drawn else ()):
        notes = list(map(known_labels(model.design, labels).text, notes))
    return f"{first} {manuscript_note([reading, *notes], labels)}".rstrip()
