"""What the search asks of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from oddsmith.batch import Floats
from oddsmith.search.conditions.climbing import TrialFits
from oddsmith.search.conditions.splits import NestedSplits
from oddsmith.solvers.sums import LikelihoodSums


class ScoreSums(NamedTuple):
    sums: LikelihoodSums
    by_code: Floats  # (1 + k, all the codes): the residuals' sum, then X' times the variances.


class SplitEvaluator(ABC):
    """The base model's columns are the terms that stay, then its conditions."""

    n_rows: int  # Rows, or patterns.

    @abstractmethod
    def score_sums(self, coefficients: Floats) -> ScoreSums:
        """The base model's sums over all rows, and by code."""

    @abstractmethod
    def base_fit(self, start: Floats) -> TrialFits:
        """One fit of the base model."""

    @abstractmethod
    def split_fits(self, runs: Sequence[NestedSplits], starts: Floats) -> TrialFits:
        """Many fits, each of the base model and one condition."""

    def loglik_bounds(self, runs: Sequence[NestedSplits], coefficients: Floats) -> Floats | None:
        """(2, conditions): the least and the most that each one's log-likelihood can be.

        `coefficients` are the base model's best. None where fitting them all is about as quick.
        """
        return None

    @abstractmethod
    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        """One fit with more columns, whose values (j, codes) follow from one candidate's codes."""
