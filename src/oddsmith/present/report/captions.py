"""A figure's caption, from the calls that made it."""

from collections.abc import Mapping, Sequence

from oddsmith.analysis.labels import in_prose, known_labels
from oddsmith.present.report.analysis import Analysis

# The title, unless it is that of the table drawn; and how to read the figure.
_CAPTIONS = {
    "forest": ("", "Squares are estimates, and any lines their confidence intervals."),
    "subgroups": ("", "Lines are confidence intervals. Larger squares are more precise estimates."),
    "curve": ("", "Any shaded band is the pointwise confidence interval."),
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
_ONLY_FOR_TABLES = ("Values are odds ratios",)


def figure_caption(analyses: Sequence[Analysis], title: str, labels: Mapping[str, str]) -> str:
    """`title` takes the place of the usual one. A figure made elsewhere has nothing more."""
    if not analyses or (model := analyses[0].model) is None:
        return title
    plot, names = (
        analyses[0].name.removeprefix("plot."),
        known_labels(model.design, in_prose(labels)),
    )
    usual, reading = _CAPTIONS.get(plot, ("", ""))
    table = next((each.table for each in analyses if each.table is not None), None)
    notes = [x for x in table.notes if not x.startswith(_ONLY_FOR_TABLES)] if table else []
    if plot == "curve":
        risk = analyses[0].arguments.get("risk")
        column = names.variable(str(analyses[0].arguments["column"]))
        usual = f"{'Standardised risk' if risk else 'Odds ratio'} by {column}"
        notes = notes if risk else [note.partition(" The risk")[0] for note in notes]
    usual = usual or (names.text(table.title) if table else plot.replace("_", " ").capitalize())
    first = f"{(title or usual).rstrip('.')}."
    return " ".join(filter(None, [first, reading, *map(names.text, notes)]))
