"""What the search asks of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from oddsmith.batch import Floats
from oddsmith.search.conditions.climbing import Trials
from oddsmith.search.conditions.splits import Run
from oddsmith.solvers.sums import Sums


class Scanned(NamedTuple):
    sums: Sums
    by_code: Floats  # (1 + k, all the codes): the residuals' sum, then X' times the variances.


class Ground(ABC):
    """The base model's columns are the terms that stay, then its conditions."""

    size: int  # Rows, or patterns.

    @abstractmethod
    def scanned(self, coefficients: Floats) -> Scanned:
        """The base model's sums over all rows, and by code."""

    @abstractmethod
    def alone(self, start: Floats) -> Trials:
        """One fit of the base model."""

    @abstractmethod
    def trying(self, runs: Sequence[Run], starts: Floats) -> Trials:
        """Many fits, each of the base model and one condition."""

    def bounds(self, runs: Sequence[Run], coefficients: Floats) -> Floats | None:
        """(2, conditions): the least and the most that each one's log-likelihood can be.

        `coefficients` are the base model's best. None where fitting them all is about as quick.
        """
        return None

    @abstractmethod
    def with_columns(self, column: int, by_code: Floats, start: Floats) -> Trials:
        """One fit with more columns, whose values (j, codes) follow from one candidate's codes."""
