"""What every method of estimation has in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from oddsmith.design.prepare import PreparedData
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FitStatistics


class Estimator(ABC):
    """A method of fitting a family to prepared rows."""

    families: ClassVar[tuple[str, ...]] = ("binary",)  # Those that it fits, given as method=.

    @abstractmethod
    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        """`robust` asks for sandwich standard errors, which weights and clusters get anyway."""


def fit_statistics(
    prepared: PreparedData, method: str, loglik: float, parameters: int, **more: Any
) -> FitStatistics:
    """The counts and log-likelihood of a fit. `loglik` comes without the binomial coefficients."""
    counts = prepared.row_counts
    return FitStatistics(
        method,
        loglik + counts.log_binomial_coefficients,
        counts.n,
        counts.events,
        counts.rows - counts.dropped - counts.excluded,
        counts.dropped,
        parameters,
        **more,
    )
