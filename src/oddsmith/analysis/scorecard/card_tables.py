"""A scorecard's bins in other rows, the bins that it left out, and its regression."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.batched_fits import batched_mle
from oddsmith.analysis.scorecard.counts import ScoredSample, weighting_notes
from oddsmith.analysis.scorecard.strategy import ratio
from oddsmith.analysis.tables.points_tables import (
    bin_columns,
    fixed_decimals,
    scorecard_table,
    whole_counts,
)
from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.design.block import BinomialBlock
from oddsmith.design.model_frame import Rows
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.prediction import Predictor, UnscoredRows

_TOLERANCE = 1e-6  # In standard errors.
_COLLINEAR_VIF = 1e9  # Above this, a finite VIF is rounding error.


def card_beside(model: FittedModel, sample: ScoredSample) -> TableData:
    """The card, with each bin's share and bad rate in the development sample and in new rows."""
    card, counts = scorecard_table(model, model.origin_as(Points)), sample.overall
    bads, goods = (
        sample.bins if sample.bins.size else np.array([counts.bads, counts.goods])
    )  # No columns: one score.
    n = goods + bads
    with np.errstate(divide="ignore", invalid="ignore"):
        woe = np.log(goods / counts.goods.sum()) - np.log(bads / counts.bads.sum())
    new = {"n": n, "goods": goods, "bads": bads, "share": n / counts.n.sum()}
    new |= {"rate": ratio(bads, n), "woe": np.where(np.isfinite(woe), woe, np.nan)}
    shown = (
        *card.display[:2],
        DisplayColumn("points", "points", Format.COUNT),
        DisplayColumn("share", "share", Format.PERCENT, group="Development"),
        DisplayColumn("bad rate", "rate", Format.PERCENT, group="Development"),
        replace(whole_counts("n", "new_n", n), group="New rows"),
        DisplayColumn("share", "new_share", Format.PERCENT, group="New rows"),
        DisplayColumn("bad rate", "new_rate", Format.PERCENT, group="New rows"),
    )
    columns = {**card.columns, **{f"new_{name}": each for name, each in new.items()}}
    return TableData("Scorecard's bins in new rows", columns, shown, sample.notes)


def left_out_table(model: FittedModel, names: Sequence[str]) -> TableData:
    points = model.origin_as(Points)
    known = {each.column: each for each in points.left_out}
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known, "column") if known else "None was."
            raise OddsmithError(f"{name!r} was not left out of the card. {hint}")
    chosen = [known[name] for name in dict.fromkeys(names or known)]
    columns, shown = bin_columns([(x.column, x.bins, x.n, x.events, x.woe) for x in chosen])
    notes = weighting_notes(points, model.design.plan.special.weights)
    return TableData("Bins of the columns left out", columns, shown, tuple(notes))


def regression_table(model: FittedModel, fit: Fit | None) -> TableData:
    regression, names = model.origin_as(Points).regression, _names(model)
    assert regression is not None
    correlations = np.reshape(regression.correlations, (len(names), len(names)))
    eigenvalues, vectors = np.linalg.eigh(correlations)
    vif = np.square(vectors) @ (1 / np.maximum(eigenvalues, 1e-15))
    vif[vif > _COLLINEAR_VIF] = np.inf
    columns: dict[str, Array] = {
        "column": np.array([*names, "(intercept)"], object),
        "coefficient": np.append(regression.coefficients, regression.intercept),
    }
    shown = [
        DisplayColumn("column", "column"),
        fixed_decimals("coefficient", "coefficient", columns["coefficient"]),
    ]
    notes = [
        "The log of the good:bad odds is the intercept plus each coefficient times its weight of "
        "evidence. The card's coefficients are shrunk, to allow for the choice of bins."
    ]
    if fit is not None:
        columns["unpenalised"] = _maximum_likelihood(fit, columns["coefficient"])
        shown.append(fixed_decimals("unpenalised", "unpenalised", columns["unpenalised"]))
        notes.append(
            "A plain logistic regression has no unique, finite estimates here."
            if np.isnan(columns["unpenalised"][0])
            else "The unpenalised ones are those of a plain logistic regression."
        )
    columns["vif"] = np.append(vif, np.nan)
    shown.append(fixed_decimals("VIF", "vif", columns["vif"], 2))
    return TableData("Regression on weights of evidence", columns, tuple(shown), tuple(notes))


def _maximum_likelihood(fit: Fit, start: Floats) -> Floats:
    """NaN if the weights of evidence separate the goods from the bads."""
    with fit.open() as prepared:
        blocks = prepared.rows.map(partial(_woe_block, fit.model))
        return np.asarray(
            batched_mle(lambda _: blocks, start[np.newaxis], _TOLERANCE).coefficients[0]
        )


def _woe_block(model: FittedModel, rows: Rows) -> BinomialBlock:
    """A good is the event, and the intercept is last."""
    columns = np.vstack([*_looked_up(model, rows.values), np.ones(len(rows))])
    bads, goods = rows.weighted_outcomes(model.design.weight_scale)
    return BinomialBlock(columns, goods, bads)


def _looked_up(model: FittedModel, levels: Sequence[Array]) -> list[Floats]:
    items = model.origin_as(Points).items
    return [np.take(item.fitted_woe, each) for item, each in zip(items, levels, strict=True)]


def correlations_table(model: FittedModel) -> TableData:
    regression, names = model.origin_as(Points).regression, _names(model)
    assert regression is not None
    keys = distinct_names(names, ["column"])
    columns: dict[str, Array] = {"column": np.array(names, object)}
    columns |= {key: np.array(x) for key, x in zip(keys, regression.correlations, strict=True)}
    numbered = {at: f"{at + 1}. {name}" for at, name in enumerate(names)}
    shown = [DisplayColumn("column", "column", overrides=numbered)]
    for at, key in enumerate(keys[:-1]):  # The lower triangle, under numbers, to fit a page.
        each = fixed_decimals(str(at + 1), key, columns[key], 2)
        shown.append(
            replace(each, overrides={**each.overrides, **dict.fromkeys(range(at + 1), "")})
        )
    return TableData("Correlations of the weights of evidence", columns, tuple(shown))


def row_woe(predictor: Predictor, batch: Batch) -> tuple[Floats, UnscoredRows]:
    """(the card's columns, rows). NaN where a level is unseen."""
    levels, _, _, unscored = predictor.factor_values(batch)
    values = np.reshape(_looked_up(predictor.model, levels), (len(levels), batch.n_rows))
    values[np.reshape(levels, values.shape) < 0] = np.nan
    return values, unscored


def woe_table(model: FittedModel, values: Floats) -> TableData:
    columns: dict[str, Array] = dict(zip(_names(model), values, strict=True))
    shown = tuple(DisplayColumn(name, name, Format.NUMBER) for name in columns)
    return TableData("Weights of evidence", columns, shown)


def _names(model: FittedModel) -> list[str]:
    return [factor.name for factor in model.design.factors]
