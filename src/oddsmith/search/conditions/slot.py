"""The place for one more condition, and how its claimants are ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from oddsmith.batch import Floats, Mask
from oddsmith.lazy import lazy
from oddsmith.model.searched import Multiplicity
from oddsmith.search.conditions.maximal import (
    THRESHOLD_OPTIMISM,
    selection_adjusted_p,
    simultaneous_critical_value,
)
from oddsmith.search.conditions.scan import ScoreScan
from oddsmith.search.conditions.splits import NestedSplits, Split, Splits


@dataclass(frozen=True)
class SelectionStep:
    """The place for one more condition beside a base model, and all that could fill it."""

    base: Splits  # In the order of their coefficients.
    coefficients: Floats
    loglik: float
    scan: ScoreScan

    def coefficients_of(self, order: Splits) -> Floats:
        """The base model's coefficients, with its conditions' in another order."""
        staying = len(self.coefficients) - len(order)
        return self.coefficients[[*range(staying), *(staying + self.base.index(x) for x in order)]]

    @lazy
    def critical_chi2(self) -> dict[int, float]:
        """The chi-squared that is significant in each column. More conditions raise it."""
        return {
            at: simultaneous_critical_value(each, 0.95) ** 2
            for at, each in self.scan.multiplicities.items()
        }

    def multiplicity(self, split: Split) -> Multiplicity:
        return self.scan.multiplicities.get(split.column, Multiplicity())

    def chi2(self, loglik: float) -> float:
        return max(2 * (loglik - self.loglik), 0)

    def p(self, split: Split, loglik: float) -> float:
        return selection_adjusted_p(self.multiplicity(split), sqrt(self.chi2(loglik)))

    def excess_chi2(self, split: Split, loglik: float) -> float:
        spare = self.chi2(loglik) - self.critical_chi2.get(split.column, np.inf)
        return float(_prefer_missing_indicator(spare, not split.holds[:-1].any()))

    def excess_chi2_by_run(self, runs: Sequence[NestedSplits], chi2: Floats) -> Floats:
        """How far each condition's chi-squared exceeds its column's hurdle, run after run."""
        hurdles = np.repeat(
            [self.critical_chi2[x.column] for x in runs], [len(x.cuts) for x in runs]
        )
        only_gaps = np.concatenate([run.cuts > run.rank[:-1].max() for run in runs])
        return _prefer_missing_indicator(chi2 - hurdles, only_gaps)


def _prefer_missing_indicator(spare: float | Floats, only_gaps: bool | Mask) -> Floats:
    """A threshold whose chief work is to set the gaps apart should lose to `missing(x)`."""
    return np.asarray(spare + 2 * THRESHOLD_OPTIMISM * (only_gaps & (spare > 0)))
