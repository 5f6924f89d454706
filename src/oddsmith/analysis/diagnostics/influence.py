"""Each input row's residual, leverage and influence (Pregibon 1981)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.analysis.fitted_rows import concatenate_chunks, unaggregated_rows
from oddsmith.core.batch import Floats
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.model.fitted import Estimate, Fit

_MEASURES = {
    "probability": ("probability", Format.PERCENT),
    "residual": ("deviance residual", Format.NUMBER),
    "pearson": ("Pearson residual", Format.NUMBER),
    "leverage": ("leverage", Format.NUMBER),
    "influence": ("Cook's distance", Format.NUMBER),
}


def row_diagnostics(fit: Fit) -> TableData:
    values = concatenate_chunks(unaggregated_rows(fit).map(_measurer(fit)), fit.tally.rows)
    columns = {
        "row": np.arange(1, values.shape[1] + 1),
        **dict(zip(_MEASURES, values, strict=True)),
    }
    shown = (DisplayColumn(heading, name, form) for name, (heading, form) in _MEASURES.items())
    notes = (
        "One line for each row of the input, in its order. A row that was not used has no values.",
    )
    return TableData(
        "Residuals and influence",
        columns,
        (DisplayColumn("row", "row", Format.COUNT), *shown),
        notes,
    )


def residual_deviance(fit: Fit) -> float:
    return (
        unaggregated_rows(fit).map(_measurer(fit)).fold(lambda part: float(np.nansum(part[1] ** 2)))
    )


def _measurer(fit: Fit) -> Callable[[Rows], Floats]:
    packer = (
        DesignMatrixBuilder(fit.model.design)
        if fit.cached_rows is None
        else fit.cached_rows.builder
    )
    return partial(_of_rows, fit.estimate, packer)


def _of_rows(found: Estimate, packer: DesignMatrixBuilder, rows: Rows) -> Floats:
    values = np.empty((len(_MEASURES), len(rows)))
    for cut in packer.block_slices(len(rows)):
        block = packer.from_rows(rows.take(cut))
        for whole, part in zip(values, _of_block(found, block), strict=True):
            whole[cut] = part
    if rows.used is None:
        return values
    everywhere = np.full((len(values), len(rows.used)), np.nan)
    everywhere[:, rows.used] = values
    return everywhere


def _of_block(found: Estimate, block: BinomialBlock) -> tuple[Floats, ...]:
    basis, peak = found.basis, found.optimum
    assert basis is not None and peak is not None
    p, q = event_probabilities(block.log_odds(found.model.prediction_coefficients[np.newaxis])[0])
    yes, no, n = block.yes, block.no, block.totals
    excess = yes * q - no * p
    # The inverse curvature is that of the peak, which FLIC's intercept has left.
    sound = basis.transform(block)
    at_peak = (
        event_probabilities(sound.log_odds(peak.coefficients)[0])
        if found.model.method == "flic"
        else (p, q)
    )
    leverage = n * at_peak[0] * at_peak[1] * sound.quadratic_forms(peak.inverse_information)[0]
    with np.errstate(all="ignore"):
        if block.single:
            halved = -np.log(yes * p + no * q)
        else:
            halved = np.add(
                *(
                    x * np.log(np.where(x > 0, x / (n * chance), 1))
                    for x, chance in ((yes, p), (no, q))
                )
            )
        pearson = excess / np.sqrt(n * p * q)
        influence = np.square(pearson / (1 - leverage)) * (leverage / len(basis.kept))
    influence[leverage >= 1 - 1e-9] = np.nan
    return p, np.copysign(np.sqrt(np.maximum(2 * halved, 0)), excess), pearson, leverage, influence
