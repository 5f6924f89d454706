"""Conditions as sets of one candidate's codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.lazy import lazy


@dataclass(frozen=True)
class Split:
    """A condition, as the codes of one candidate for which it holds."""

    column: int
    _holds: bytes

    @property
    def holds(self) -> Mask:
        return np.frombuffer(self._holds, bool)

    @lazy
    def cut(self) -> int:
        """For a number, the first bin in which it holds; 0 if it only tests for missing values."""
        return int(self.holds[:-1].argmax())

    def indicator(self, codes: Sequence[Array]) -> Mask:
        """Whether it holds in each row, from the rows' codes for every candidate."""
        first = self._holds.find(1)
        if self._holds.find(0, first) < 0:  # Comparing is many times as fast as looking up.
            return codes[self.column] >= first
        return self.holds.take(codes[self.column])


@dataclass(frozen=True)
class NestedSplits:
    """Nested conditions of one candidate: each holds for the codes whose `rank` reaches its cut."""

    column: int
    rank: Array  # Each code's place in an order of all the codes.
    cuts: Array
    scores: Floats  # Chi-squared, by cut.

    def take(self, at: Array) -> "NestedSplits":
        return NestedSplits(self.column, self.rank, self.cuts[at], self.scores[at])

    def split(self, cut: int) -> Split:
        return Split(self.column, (self.rank >= cut).tobytes())


Splits = tuple[Split, ...]


def without_split(chosen: Splits, split: Split) -> Splits:
    return tuple(each for each in chosen if each != split)
