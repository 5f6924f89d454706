"""Weight of evidence: the log of a bin's share of the non-events over its share of the events."""

from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Floats, Mask
from oddsmith.model.points import SPARSE_BIN

_PADDED_BELOW = 5
_CRITICAL_CHI2 = 3.84  # Chi-squared on 1 degree of freedom, at 5%.
_SPARSE_SHARE = 0.05  # A bin with this share of the rarer outcome is not sparse, in any sample.
_TINY = 1e-100


@dataclass(frozen=True)
class ClassTotals:
    """All the rows' weight for the event and against it."""

    yes: float
    no: float

    @property
    def n(self) -> float:
        return self.yes + self.no

    def woe(self, yes: Floats, no: Floats) -> Floats:
        """The observed weight of evidence, padded only where it would be infinite."""
        return self._padded_woe(yes, no, np.minimum(yes, no) <= 0)

    def smoothed_woe(self, yes: Floats, no: Floats, observed: Floats) -> Floats:
        """The shrunken weight of evidence. `observed` has the unweighted events and non-events.

        A sparse bin is shrunk by Breiman's garrote, 1 - c / chi-squared. c is the 5% critical value
        for a bin that lacks an outcome, and falls to 0 as the count of its scarcer outcome grows.
        """
        scarcer = observed.min(axis=0)
        enough = min(SPARSE_BIN, _SPARSE_SHARE * min(self.yes, self.no))
        kept = self.garrote(yes, no, observed, np.maximum(1 - scarcer / enough, 0))
        yes, no = _effective_counts(yes, no, observed)
        return np.asarray(kept * self._padded_woe(yes, no, scarcer < _PADDED_BELOW))

    def garrote(self, yes: Floats, no: Floats, observed: Floats, sparseness: Floats) -> Floats:
        """The factor 1 - c / chi-squared, or 0, where c is `sparseness` x the 5% critical value."""
        chi2 = self._chi2(*_effective_counts(yes, no, observed))
        return np.asarray(np.maximum(1 - _CRITICAL_CHI2 * sparseness / np.maximum(chi2, _TINY), 0))

    def _padded_woe(self, yes: Floats, no: Floats, padded: Mask) -> Floats:
        """The `padded` bins get rows at the overall rate, as many as hold one rarer outcome."""
        added = np.where(padded, 1 / min(self.yes, self.no), _TINY)
        return np.asarray(np.log((no / self.no + added) / (yes / self.yes + added)))

    def _chi2(self, yes: Floats, no: Floats) -> Floats:
        """Against the overall rate: the lesser of Pearson's and the likelihood ratio.

        In small counts the first overstates an excess, and the second a shortfall.
        """
        counts = np.array([yes, no])
        expected = np.multiply.outer([self.yes / self.n, self.no / self.n], yes + no) + _TINY
        pearson = np.sum((counts - expected) ** 2 / expected, axis=0)
        ratio = 2 * np.sum(counts * np.log(counts / expected + _TINY), axis=0)
        return np.asarray(np.minimum(pearson, ratio))


def _effective_counts(yes: Floats, no: Floats, observed: Floats) -> Floats:
    """Weights set a bin's odds, but neither outcome counts for more rows than it has."""
    weighted = np.array([yes, no])
    per_weight = np.where(observed > 0, observed / np.maximum(weighted, _TINY), 1 / _TINY)
    return np.asarray(weighted * per_weight.min(axis=0) * observed.any(axis=0))
