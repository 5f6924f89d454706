"""Each input row's residual, leverage and influence (Pregibon 1981)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.analysis.parts import end_to_end, rows_in_place
from oddsmith.batch import Floats
from oddsmith.design.block import Block
from oddsmith.design.packing import Packer
from oddsmith.design.rows import Rows
from oddsmith.model.fit import Estimate, Fit
from oddsmith.solvers.likelihood import chances
from oddsmith.table import Format, Shown, TableData

_MEASURES = {
    "probability": ("probability", Format.PERCENT),
    "residual": ("deviance residual", Format.NUMBER),
    "pearson": ("Pearson residual", Format.NUMBER),
    "leverage": ("leverage", Format.NUMBER),
    "influence": ("Cook's distance", Format.NUMBER),
}


def row_diagnostics(fit: Fit) -> TableData:
    values = end_to_end(rows_in_place(fit).map(_measurer(fit)), fit.tally.rows)
    columns = {
        "row": np.arange(1, values.shape[1] + 1),
        **dict(zip(_MEASURES, values, strict=True)),
    }
    shown = (Shown(heading, name, form) for name, (heading, form) in _MEASURES.items())
    notes = (
        "One line for each row of the input, in its order. A row that was not used has no values.",
    )
    return TableData(
        "Residuals and influence", columns, (Shown("row", "row", Format.COUNT), *shown), notes
    )


def deviance(fit: Fit) -> float:
    return rows_in_place(fit).map(_measurer(fit)).fold(lambda part: float(np.nansum(part[1] ** 2)))


def _measurer(fit: Fit) -> Callable[[Rows], Floats]:
    packer = Packer(fit.model.design) if fit.held is None else fit.held.packer
    return partial(_of_rows, fit.estimate, packer)


def _of_rows(found: Estimate, packer: Packer, rows: Rows) -> Floats:
    values = np.empty((len(_MEASURES), len(rows)))
    for cut in packer.cuts(len(rows)):
        block = packer.block_of(rows.take(cut))
        for whole, part in zip(values, _of_block(found, block), strict=True):
            whole[cut] = part
    if rows.used is None:
        return values
    everywhere = np.full((len(values), len(rows.used)), np.nan)
    everywhere[:, rows.used] = values
    return everywhere


def _of_block(found: Estimate, block: Block) -> tuple[Floats, ...]:
    basis, peak = found.basis, found.peak
    assert basis is not None and peak is not None
    p, q = chances(block.log_odds(found.model.effective[np.newaxis])[0])
    yes, no, n = block.yes, block.no, block.totals
    excess = yes * q - no * p
    # The inverse curvature is that of the peak, which FLIC's intercept has left.
    sound = basis.block(block)
    at_peak = (
        chances(sound.log_odds(peak.coefficients)[0]) if found.model.method == "flic" else (p, q)
    )
    leverage = n * at_peak[0] * at_peak[1] * sound.quadratic(peak.inverse)[0]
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
