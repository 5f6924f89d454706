"""Each input row's residual, leverage and influence (Pregibon 1981)."""

from functools import partial

import numpy as np

from oddsmith.analysis.fitted_rows import concatenate_chunks, unaggregated_rows
from oddsmith.core.batch import Floats
from oddsmith.core.stream import Stream
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.model.fitted import Estimate, Fit

_MAX_LEVERAGE = 1 - 1e-9  # A row that is fitted exactly has no Cook's distance.
_MEASURES = {
    "probability": ("probability", Format.PERCENT),
    "residual": ("deviance residual", Format.NUMBER),
    "pearson": ("Pearson residual", Format.NUMBER),
    "leverage": ("leverage", Format.NUMBER),
    "influence": ("Cook's distance", Format.NUMBER),
}


def row_diagnostics(fit: Fit) -> TableData:
    values = concatenate_chunks(_measures(fit), fit.row_counts.rows)
    columns = {"row": np.arange(1, values.shape[1] + 1)} | dict(zip(_MEASURES, values, strict=True))
    shown = [DisplayColumn("row", "row", Format.COUNT)]
    shown += [DisplayColumn(heading, name, form) for name, (heading, form) in _MEASURES.items()]
    note = "One line for each row of the input, in order. A row that was not used has no values."
    return TableData("Residuals and influence", columns, tuple(shown), (note,))


def residual_deviance(fit: Fit) -> float:
    return _measures(fit).fold(lambda part: float(np.nansum(part[1] ** 2)))


def _measures(fit: Fit) -> Stream[Floats]:
    """A row for each of `_MEASURES`, and a column for each input row."""
    builder = DesignMatrixBuilder(fit.model.design)
    return unaggregated_rows(fit).map(partial(_row_measures, fit.estimate, builder))


def _row_measures(estimate: Estimate, builder: DesignMatrixBuilder, rows: Rows) -> Floats:
    blocks = (builder.from_rows(rows.take(cut)) for cut in builder.block_slices(len(rows)))
    values = np.hstack([_block_measures(estimate, block) for block in blocks])
    if rows.used is None:
        return values
    padded = np.full((len(values), len(rows.used)), np.nan)
    padded[:, rows.used] = values
    return padded


def _block_measures(estimate: Estimate, block: BinomialBlock) -> Floats:
    model, basis, optimum = estimate.model, estimate.basis, estimate.optimum
    assert basis is not None and optimum is not None
    p, q = event_probabilities(block.log_odds(model.prediction_coefficients[np.newaxis])[0])
    yes, no, n = block.yes, block.no, block.totals
    residual, variance, in_basis = yes * q - no * p, n * p * q, basis.transform(block)
    weights = variance
    if model.method == "flic":  # The information is from before the intercept was refitted.
        weights = n * np.multiply(*event_probabilities(in_basis.log_odds(optimum.coefficients)[0]))
    leverage = weights * in_basis.quadratic_forms(optimum.inverse_information)[0]
    with np.errstate(all="ignore"):
        deviance = 2 * np.add(
            *(x * np.log(np.where(x > 0, x / (n * fitted), 1)) for x, fitted in ((yes, p), (no, q)))
        )
        pearson = residual / np.sqrt(variance)
        cooks = np.square(pearson / (1 - leverage)) * (leverage / len(basis.kept))
    cooks[leverage >= _MAX_LEVERAGE] = np.nan
    signed_root = np.copysign(np.sqrt(np.maximum(deviance, 0)), residual)
    return np.array([p, signed_root, pearson, leverage, cooks])
