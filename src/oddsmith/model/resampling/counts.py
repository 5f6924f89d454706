"""How many of each row's observations a resample holds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.rows import RowCounts, Rows


class ResampleCounts(NamedTuple):
    """The observations of each of n rows that m resamples hold, with the event and without."""

    yes: Floats  # (m, n)
    no: Floats

    def weighted(self, rows: Rows, scale: float = 1.0) -> tuple[Floats, Floats]:
        """With the rows' sampling weights, as `Rows.weighted_outcomes` gives them."""
        if rows.weights is None:
            return self.yes, self.no
        return self.yes * (rows.weights * scale), self.no * (rows.weights * scale)

    def rows(self, rows: Rows, resample: int = 0) -> Rows:
        """One of the m resamples as counted rows, without those that it lacks."""
        totals = self.yes[resample] + self.no[resample]
        held = replace(rows, response=self.yes[resample], totals=totals).take(
            np.flatnonzero(totals)
        )
        n, events = float(totals.sum()), float(held.response.sum())
        weight = float(np.sum(held.weighted_outcomes()))
        return replace(held, tally=RowCounts(len(held), n=n, events=events, weight=weight))


def full_sample_counts(rows: Rows) -> ResampleCounts:
    """All the rows, as one resample."""
    yes = rows.response.astype(np.float64)[np.newaxis]
    return ResampleCounts(yes, (1.0 if rows.totals is None else rows.totals) - yes)
