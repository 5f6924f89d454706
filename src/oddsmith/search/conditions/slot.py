"""The place for one more condition, and how its claimants are ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from oddsmith.batch import Floats, Mask
from oddsmith.lazy import lazy
from oddsmith.model.searched import Family
from oddsmith.search.conditions.maximal import PLACE_OPTIMISM, critical, search_p
from oddsmith.search.conditions.scan import Scan
from oddsmith.search.conditions.splits import Chosen, Run, Split


@dataclass(frozen=True)
class Slot:
    """The place for one more condition beside a base model, and all that could fill it."""

    base: Chosen  # In the order of their coefficients.
    coefficients: Floats
    loglik: float
    scan: Scan

    def coefficients_of(self, order: Chosen) -> Floats:
        """The base model's coefficients, with its conditions' in another order."""
        staying = len(self.coefficients) - len(order)
        return self.coefficients[[*range(staying), *(staying + self.base.index(x) for x in order)]]

    @lazy
    def hurdles(self) -> dict[int, float]:
        """The chi-squared that is significant in each column. More conditions raise it."""
        return {at: critical(each, 0.95) ** 2 for at, each in self.scan.families.items()}

    def family(self, split: Split) -> Family:
        return self.scan.families.get(split.column, Family())

    def chi2(self, loglik: float) -> float:
        return max(2 * (loglik - self.loglik), 0)

    def p(self, split: Split, loglik: float) -> float:
        return search_p(self.family(split), sqrt(self.chi2(loglik)))

    def merit(self, split: Split, loglik: float) -> float:
        spare = self.chi2(loglik) - self.hurdles.get(split.column, np.inf)
        return float(_favouring_gaps(spare, not split.holds[:-1].any()))

    def merits(self, runs: Sequence[Run], chi2: Floats) -> Floats:
        """How far each condition's chi-squared exceeds its column's hurdle, run after run."""
        hurdles = np.repeat([self.hurdles[x.column] for x in runs], [len(x.cuts) for x in runs])
        only_gaps = np.concatenate([run.cuts > run.rank[:-1].max() for run in runs])
        return _favouring_gaps(chi2 - hurdles, only_gaps)


def _favouring_gaps(spare: float | Floats, only_gaps: bool | Mask) -> Floats:
    """A threshold whose chief work is to set the gaps apart should lose to `missing(x)`."""
    return np.asarray(spare + 2 * PLACE_OPTIMISM * (only_gaps & (spare > 0)))
