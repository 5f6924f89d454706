"""Single predictions: each term's contribution, and confidence intervals."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from operator import add

import numpy as np

from oddsmith.core.batch import Batch, Floats
from oddsmith.core.stream import InMemoryStream, Stream
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names, interval_heading
from oddsmith.design.matrix import DesignMatrix
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor, UnscoredRows

# A prediction as a chain of factors: the baseline odds, times what each term multiplies in.

_FIXED = ("baseline", "odds", "probability")


def term_names(model: FittedModel) -> list[str]:
    """What `contributions` gives after the baseline: each term, then any offset."""
    offset = model.design.plan.special.offset
    return [term.name for term in model.design.terms] + (
        [] if offset is None else [f"offset({offset})"]
    )


def term_contributions(model: FittedModel, batches: Stream[Batch]) -> tuple[Floats, UnscoredRows]:
    """What the intercept and each of `term_names` adds to the log odds: one column for each row."""
    return _by_row(model, list(batches), _summands, 1)


def explanation_table(model: FittedModel, batches: Stream[Batch]) -> tuple[TableData, UnscoredRows]:
    held, overflows = list(batches), list[str]()
    values, unscored = _by_row(model, held, partial(_chain, overflows.append), 3)
    names = term_names(model)
    keys = distinct_names(names, taken=_FIXED)
    columns = dict(zip(["baseline", *keys, "odds", "probability"], values, strict=True))
    logs = {}
    if overflows or (values[-1] == 1).any():
        parts, _ = _by_row(model, held, _summands, 1)
        log_odds = parts.sum(axis=0)
        logs = dict(zip(columns, [*parts, log_odds, log_odds], strict=True))
    shown = (
        DisplayColumn("baseline odds", "baseline", Format.RATIO),
        *(
            DisplayColumn(name, key, Format.RATIO, group="Multiplied by")
            for name, key in zip(names, keys, strict=True)
        ),
        DisplayColumn("odds", "odds", Format.RATIO),
        DisplayColumn("probability", "probability", Format.PERCENT),
    )
    return TableData("How the odds multiply", columns, shown, logs=logs), unscored


def _by_row(
    model: FittedModel, held: list[Batch], store: Callable[[float, Floats, Floats], None], more: int
) -> tuple[Floats, UnscoredRows]:
    """From the intercept and `_parts`, `store` fills a row for each term, and `more`.

    The result is about as large as the input, so the input is held, and the result made in place.
    """
    scorer, of_block = Predictor(model), partial(_parts, _by_term(model))
    filling = partial(store, model.prediction_coefficients[0] * model.design.intercept)
    edges = list(accumulate((batch.n_rows for batch in held), initial=0))
    values = np.empty((len(term_names(model)) + more, edges[-1]))
    tasks = [
        partial(scorer.apply, batch, of_block, values[:, start:stop], filling)
        for batch, (start, stop) in zip(held, pairwise(edges), strict=True)
    ]
    return values, reduce(add, (unscored for _, unscored in InMemoryStream(tasks, 0)))


def _by_term(model: FittedModel) -> Floats:
    """The coefficients of each term, with 0 for all others; and last, all of them."""
    terms, coefficients = model.design.terms, model.prediction_coefficients
    own = np.zeros((len(terms) + 1, len(coefficients)))
    for row, term in zip(own, terms, strict=False):
        span = slice(term.columns.start, term.columns.stop)
        row[span] = coefficients[span]
    own[-1] = coefficients
    return own


def _parts(own: Floats, block: DesignMatrix) -> Floats:
    """What each of `term_names` adds, then the log odds."""
    parts = block.matvec(own)
    if block.offset is None:
        return parts
    return np.vstack([parts[:-1], block.offset, parts[-1] + block.offset])


def _summands(intercept: float, out: Floats, parts: Floats) -> None:
    out[0], out[1:] = intercept, parts[:-1]


def _chain(
    on_overflow: Callable[[str], None], intercept: float, out: Floats, parts: Floats
) -> None:
    """Each factor, then the odds and the probability."""
    with np.errstate(over="call", under="call", call=lambda kind, _: on_overflow(kind)):
        out[0] = np.exp(intercept)
        np.exp(parts, out=out[1:-1])
    sigmoid(parts[-1], out=out[-1])


# Confidence intervals for predicted probabilities, made on the log-odds scale.


def probabilities_with_intervals(
    scorer: Predictor, z: float, batch: Batch
) -> tuple[Floats, UnscoredRows]:
    """Three rows: the probability and its limits."""
    return scorer.apply(batch, partial(_bounded, scorer.model, z))


def _bounded(model: FittedModel, z: float, block: DesignMatrix) -> Floats:
    log_odds, width = (
        block.log_odds(model.prediction_coefficients[np.newaxis])[0],
        z * np.sqrt(model.row_variances(block)),
    )
    return sigmoid(np.array([log_odds, log_odds - width, log_odds + width]))


def interval_table(values: Floats, level: float) -> TableData:
    shown = DisplayColumn(
        interval_heading("probability", level), "probability", Format.PERCENT, ("lower", "upper")
    )
    note = "Wald intervals for the probability of the event, not for one row's outcome."
    return TableData(
        "Predictions",
        dict(zip(("probability", "lower", "upper"), values, strict=True)),
        (shown,),
        (note,),
    )
