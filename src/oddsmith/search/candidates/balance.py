"""Sampling weights, rescaled so that the events and the non-events each add up to their own rows.

Rescaling by outcome moves only the intercept of a logistic model (Prentice and Pyke 1979). A search
on these weights has the sample's own information, however rare the event is in the
population that the weights stand for.
"""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.model_frame import Rows


@dataclass(frozen=True)
class ClassBalance:
    """The mean sampling weight of the events and of the non-events, where that of all rows is 1."""

    yes: float = 1.0
    no: float = 1.0
    weight_scale: float = 1.0

    def balanced(self, rows: Rows) -> Rows:
        """The rows with their balanced weights as fractional counts."""
        yes, no = self._weights(rows)
        return replace(rows, response=yes, totals=yes + no).with_special("weights", None)

    def population(self, yes: Floats, no: Floats) -> tuple[Floats, Floats]:
        """Sums of balanced weights, as sums of the user's weights."""
        return yes * self.yes, no * self.no

    def heaviest(self, rows: Rows) -> float:
        """The largest balanced weight of one observation."""
        counts = np.array(rows.with_special("weights", None).weighted_outcomes())
        return float(np.max(self._weights(rows) / np.maximum(counts, 1), initial=0))

    def _weights(self, rows: Rows) -> tuple[Floats, Floats]:
        yes, no = rows.weighted_outcomes(self.weight_scale)
        return yes / self.yes, no / self.no
