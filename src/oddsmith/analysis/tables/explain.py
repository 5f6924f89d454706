"""Single predictions: each term's factor on the odds."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.parameters import to_columns
from oddsmith.analysis.term_groups import fitted_curves, term_groups
from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.errors import join_words
from oddsmith.core.stream import Stream
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.design.matrix import DesignMatrix
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.optimize.aliasing import Aliases

_FIXED_COLUMNS = ("baseline", "odds", "probability")
_MAX_PLAIN_LOG_ODDS = 30  # Beyond this, a probability is close to rounding to 1.


class _FactorColumns(dict[str, Array]):
    """Lists one column for each term. A variable with several also has their product, unlisted."""

    def __init__(self, columns: dict[str, Array], products: dict[str, Array]) -> None:
        super().__init__(columns)
        self._products = products

    def __missing__(self, name: str) -> Array:
        return self._products[name]


def term_names(model: FittedModel) -> list[str]:
    """Each term, then any offset."""
    names, offset = [term.name for term in model.design.terms], model.design.plan.special.offset
    return names if offset is None else [*names, f"offset({offset})"]


def term_contributions(model: FittedModel, batches: Stream[Batch]) -> tuple[Floats, UnscoredRows]:
    """What the intercept and each of `term_names` adds to the log odds: one column for each row."""
    terms = [None, *(term.name for term in model.design.terms)]
    belongs = np.array([[each.term == term for each in model.layout.parameters] for term in terms])
    summands = partial(_summands, to_columns(model, belongs * model.prediction_coefficients))
    predictor = Predictor(model)
    parts, unscored = zip(*batches.map(lambda x: predictor.apply(x, summands)), strict=True)
    return np.concatenate(parts, axis=1), sum(unscored, UnscoredRows())


def _summands(by_term: Floats, matrix: DesignMatrix) -> Floats:
    parts = matrix.matvec(by_term)
    return parts if matrix.offset is None else np.vstack([parts, matrix.offset])


def explanation_table(
    model: FittedModel, batches: Stream[Batch], *, keep_logs: bool = False
) -> tuple[TableData, UnscoredRows]:
    """The data have a factor for each term; the display has one for each variable."""
    parts, unscored = term_contributions(model, batches)
    names, log_odds = term_names(model), parts.sum(axis=0)
    keys = dict(zip(names, distinct_names(names, taken=_FIXED_COLUMNS), strict=True))
    logs = dict(zip(["baseline", *keys.values(), "odds"], [*parts, log_odds], strict=True))
    groups = term_groups(model.design, fitted_curves(model))
    combined = {
        group.name: np.sum([logs[keys[term.name]] for term in group.terms], axis=0)
        for group in groups
        if len(group.terms) > 1
    }
    # Logarithms double the table's size, so they are kept only where printing needs them.
    extreme = max(np.nanmax(np.abs(x), initial=0) for x in logs.values()) > _MAX_PLAIN_LOG_ODDS
    kept = deepcopy(logs | combined | {"probability": log_odds}) if extreme or keep_logs else {}
    columns = _FactorColumns(logs | {"probability": sigmoid(log_odds)}, combined)
    with np.errstate(over="ignore"):
        for each in (logs | combined).values():
            np.exp(each, out=each)
    factors = [group.name for group in groups] + names[len(model.design.terms) :]
    shown = (
        DisplayColumn("baseline odds", "baseline", Format.RATIO),
        *(DisplayColumn(x, keys.get(x, x), Format.RATIO, group="Multiplied by") for x in factors),
        DisplayColumn("odds", "odds", Format.RATIO),
        DisplayColumn("probability", "probability", Format.PERCENT),
    )
    return TableData("How the odds multiply", columns, shown, logs=kept), unscored


def relative_odds_table(
    model: FittedModel, batches: Stream[Batch]
) -> tuple[TableData, UnscoredRows]:
    """For matched sets, which have no baseline odds, no probability, and absorb aliased terms."""
    design = model.design
    unchecked = replace(model, aliases=Aliases.none(design.n_columns))
    table, unscored = explanation_table(unchecked, batches)
    aliased = [x.name for x in design.terms if np.isnan(model.coefficients[x.columns]).all()]
    dropped = {"baseline", "probability", *aliased}
    shown = [each for each in table.display if each.column not in dropped]
    shown[-1] = replace(shown[-1], heading="relative odds")
    columns = {each.column: table.columns[each.column] for each in shown}
    columns |= {name: each for name, each in table.columns.items() if name not in dropped}
    notes = [
        "Odds are relative to a member of the same set with every condition false, every category "
        "at its reference and every number at 0. The ratio of two rows is their odds ratio."
    ]
    if aliased:
        notes.append(f"That holds only for rows with the same {join_words(aliased)}.")
    return replace(table, columns=columns, display=tuple(shown), notes=tuple(notes)), unscored
