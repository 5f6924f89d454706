"""Each input row's residual, leverage and influence (Pregibon 1981)."""

from functools import partial

import numpy as np

from oddsmith.batch import Batch, Floats
from oddsmith.design.block import Block
from oddsmith.design.packing import Packer, recoded
from oddsmith.design.rows import encode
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
    measure = partial(_of_batch, fit.estimate, Packer(fit.model.design))
    values = np.concatenate(list(fit.batches().map(measure)), axis=1)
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
    measure = partial(_of_batch, fit.estimate, Packer(fit.model.design))
    return fit.batches().fold(lambda batch: float(np.nansum(measure(batch)[1] ** 2)))


def _of_batch(found: Estimate, packer: Packer, batch: Batch) -> Floats:
    rows = recoded(packer.design, encode(packer.design.plan, batch))
    values = np.concatenate([_of_block(found, block) for block in packer.each_block(rows)], axis=1)
    if rows.used is None:
        return values
    everywhere = np.full((len(values), batch.rows), np.nan)
    everywhere[:, rows.used] = values
    return everywhere


def _of_block(found: Estimate, block: Block) -> Floats:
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
        squared = 2 * sum(
            count * np.log(np.where(count > 0, count / (n * chance), 1))
            for count, chance in ((yes, p), (no, q))
        )
        pearson = excess / np.sqrt(n * p * q)
        influence = np.where(
            leverage < 1 - 1e-9,
            pearson**2 * leverage / (1 - leverage) ** 2 / len(basis.kept),
            np.nan,
        )
    return np.array(
        [p, np.sign(excess) * np.sqrt(np.maximum(squared, 0)), pearson, leverage, influence]
    )
