"""A block of the design matrix with a binomial response beside it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.lazy import lazy
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows

_LARGE_COUNT = 100_000


@dataclass(frozen=True)
class BinomialBlock(DesignMatrix):
    """`yes` and `no` are each row's weighted events and non-events."""

    yes: Floats  # (n,), or (m, n) where each of m fits counts the rows in its own way.
    no: Floats
    single: bool = field(default=False, kw_only=True)  # Each row is just one observation.

    @staticmethod
    def from_rows(matrix: DesignMatrix, rows: Rows, weight_scale: float) -> "BinomialBlock":
        return BinomialBlock.from_matrix(
            matrix, *rows.weighted_outcomes(weight_scale), single=rows.single
        )

    @staticmethod
    def from_matrix(
        matrix: DesignMatrix, yes: Floats, no: Floats, *, single: bool = False
    ) -> "BinomialBlock":
        return BinomialBlock(matrix.dense, yes, no, single=single, **matrix.shared_fields())

    @lazy
    def totals(self) -> Floats:
        return self.yes + self.no

    @lazy
    def has_large_counts(self) -> bool:
        """Whether a row's count is large enough to magnify the rounding error of its loss."""
        return not self.single and bool(self.totals.max(initial=0) > _LARGE_COUNT)

    @lazy
    def minority_signs(self) -> Floats:
        """-1 where the event is the majority outcome, else 1; 0 where a row has no weight."""
        if self.single:
            return self.no - self.yes
        return (self.totals > 0) - 2.0 * (self.yes > self.no)

    @lazy
    def minority_counts(self) -> Floats | None:
        """The count of each row's rarer outcome; None if no row has both."""
        fewer = None if self.single else np.minimum(self.yes, self.no)
        return fewer if fewer is not None and fewer.any() else None

    def counted_gram(self) -> Floats:
        return self.weighted_gram(None if self.single else self.totals)

    def with_response(self, yes: Floats, no: Floats) -> "BinomialBlock":
        """The same columns with other outcomes, such as those of many resamples."""
        return BinomialBlock.from_matrix(self, yes, no)

    def take(self, rows: Array | slice) -> Self:
        return replace(super().take(rows), yes=self.yes[..., rows], no=self.no[..., rows])
