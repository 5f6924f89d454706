"""The rows of a fit beside their log odds."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows
from oddsmith.model.model import Model
from oddsmith.model.scoring import Scorer
from oddsmith.sources.stream import Ready, Stream


@dataclass(frozen=True)
class Predicted:
    rows: Rows
    log_odds: Floats  # (m, n)

    @property
    def owned_bytes(self) -> int:
        return self.rows.owned_bytes + self.log_odds.nbytes

    def without_values(self) -> "Predicted":
        """All that is worth keeping, for passes that need only the outcomes."""
        return Predicted(replace(self.rows, values=(), labels=(), offset=None), self.log_odds)


def predicted(
    model: Model, prepared: Prepared, coefficients: Floats | None = None
) -> Stream[Predicted]:
    """At the model's coefficients, or at m others, (m, k)."""
    at = model.effective[np.newaxis] if coefficients is None else coefficients
    if not isinstance(prepared.rows, Ready):
        return prepared.rows.map(partial(_predicted, Scorer(model, prepared.packer), at))
    # Small data's blocks are still packed from the fit.
    parts = list(prepared.blocks.map(lambda block: block.log_odds(at)))
    log_odds = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return Ready(Predicted(prepared.rows.part, log_odds))


def _predicted(scorer: Scorer, coefficients: Floats, rows: Rows) -> Predicted:
    log_odds, _ = scorer.apply_to_values(
        list(rows.values), rows.offset, len(rows), lambda block: block.log_odds(coefficients)
    )
    return Predicted(rows, log_odds)


def log_likelihoods(rows: Rows, log_odds: Floats, weight_scale: float = 1.0) -> Floats:
    """Of the rows' outcomes, along the last axis of `log_odds`."""
    losses = np.minimum(log_odds, 700.0)
    np.exp(losses, out=losses)
    losses += 1.0
    np.maximum(np.log(losses, out=losses), log_odds, out=losses)
    if rows.single:
        losses -= log_odds * rows.events
        return np.asarray(-losses.sum(axis=-1))
    yes, no = rows.weighted(weight_scale)
    return np.asarray(np.vecdot(log_odds - losses, yes) - np.vecdot(losses, no))
