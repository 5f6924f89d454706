"""Weight of evidence: the log of a bin's share of the non-events over its share of the events."""

from dataclasses import dataclass

import numpy as np

from oddsmith.batch import Floats

_FEW = 5


@dataclass(frozen=True)
class Overall:
    """All the rows' weight for the event and against it."""

    yes: float
    no: float

    @property
    def n(self) -> float:
        return self.yes + self.no

    def trusted_woe(self, yes: Floats, no: Floats) -> Floats:
        """What the points rest on. A bin with few of an outcome first gets some average rows."""
        added = np.where(np.minimum(yes, no) < _FEW, 1 / min(self.yes, self.no), 0)
        return np.asarray(np.log((no / self.no + added) / (yes / self.yes + added)))

    def woe(self, yes: Floats, no: Floats) -> Floats:
        """As observed, wherever that is finite."""
        with np.errstate(divide="ignore", invalid="ignore"):
            observed = np.log((no / self.no) / (yes / self.yes))
        return np.where(np.isfinite(observed), observed, self.trusted_woe(yes, no))
