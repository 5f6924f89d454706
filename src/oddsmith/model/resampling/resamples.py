"""What folds and bootstrap resamples have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from oddsmith.batch import Array
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError
from oddsmith.model.resampling.census import ClusterIndex, RowIndex
from oddsmith.model.resampling.counts import ResampleCounts

ResampleIndices = Sequence[int] | None  # Some of the resamples, by number from 0; None for all.


@dataclass(frozen=True)
class Resamples(ABC):
    """`count` resamples, each with observations to fit on and observations to test on."""

    count: int
    seed: int
    _census: ClusterIndex | RowIndex

    @abstractmethod
    def training(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        """The part's observations to fit on."""

    @abstractmethod
    def testing(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        """The part's observations to test on: the fold held out, or for the bootstrap all."""

    def _numbers(self, which: ResampleIndices) -> Array:
        return np.arange(self.count) if which is None else np.asarray(which, np.intp)


def check_count(name: str, count: object, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise OddsmithError(f"{name} is a whole number from {least} to {most:,}, not {count!r}.")
