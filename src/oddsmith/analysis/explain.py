"""A prediction as a chain of factors: the baseline odds, times what each term multiplies in."""

from functools import partial

import numpy as np

from oddsmith.batch import Batch, Floats
from oddsmith.design.block import Block
from oddsmith.model.model import Model
from oddsmith.model.scoring import Scorer, Unscored
from oddsmith.solvers.likelihood import sigmoid
from oddsmith.sources.stream import Stream
from oddsmith.table import Format, Shown, TableData, distinct_names

_FIXED = ("baseline", "odds", "probability")


def term_names(model: Model) -> list[str]:
    """What `contributions` gives after the baseline: each term, then any offset."""
    offset = model.design.plan.options.offset
    return [term.name for term in model.design.terms] + (
        [] if offset is None else [f"offset({offset})"]
    )


def contributions(model: Model, batches: Stream[Batch]) -> tuple[Floats, Unscored]:
    """What the intercept and each of `term_names` adds to the log odds: one column for each row."""
    design, coefficients = model.design, model.effective
    own = np.zeros((1 + len(design.terms), design.width))
    for row, columns in zip(
        own, [range(design.intercept), *(term.columns for term in design.terms)], strict=True
    ):
        row[columns] = coefficients[columns]
    parts = list(batches.map(partial(Scorer(model).apply, function=partial(_parts, own))))
    return np.concatenate([values for values, _ in parts], axis=1), sum(
        (each for _, each in parts), Unscored()
    )


def _parts(own: Floats, block: Block) -> Floats:
    return block.times(own) if block.offset is None else np.vstack([block.times(own), block.offset])


def explanation(model: Model, parts: Floats) -> TableData:
    names, log_odds = term_names(model), parts.sum(axis=0)
    keys = distinct_names(names, taken=_FIXED)
    with np.errstate(over="ignore"):
        factors, odds = np.exp(parts), np.exp(log_odds)
    columns = dict(zip(["baseline", *keys], factors, strict=True)) | {
        "odds": odds,
        "probability": sigmoid(log_odds),
    }
    shown = (
        Shown("baseline odds", "baseline", Format.RATIO),
        *(
            Shown(name, key, Format.RATIO, group="Multiplied by")
            for name, key in zip(names, keys, strict=True)
        ),
        Shown("odds", "odds", Format.RATIO),
        Shown("probability", "probability", Format.PERCENT),
    )
    return TableData("How the odds multiply", columns, shown)
