"""What each of a model's parameters is. A parameter need not belong to a column of the design."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.lazy import lazy
from oddsmith.design.design import INTERCEPT, Design


class ParameterRole(StrEnum):
    INTERCEPT = "intercept"
    SLOPE = "slope"  # A log odds ratio.
    SD = "sd"  # Of a random intercept.
    THRESHOLD = "threshold"  # Between two levels of an ordinal outcome.


class Parameter(NamedTuple):
    name: str  # Unique in the model.
    role: ParameterRole
    term: str | None = None
    column: int | None = None  # The column of the design matrix that it multiplies.
    equation: str | None = None  # In a model with several linear predictors, which one.


@dataclass(frozen=True)
class ParameterLayout:
    """The parameters, in the order of the estimates and of their covariance matrix."""

    parameters: tuple[Parameter, ...]

    def __len__(self) -> int:
        return len(self.parameters)

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.parameters)

    @lazy
    def n_coefficients(self) -> int:
        """The parameters but for any standard deviation, which comes last."""
        return sum(each.role is not ParameterRole.SD for each in self.parameters)

    def where(self, **wanted: object) -> Array:
        """The positions of the parameters with these fields: `where(term="age")`."""
        found = (
            at
            for at, each in enumerate(self.parameters)
            if all(getattr(each, field) == value for field, value in wanted.items())
        )
        return np.fromiter(found, np.intp)

    def of_columns(self, columns: Iterable[int]) -> list[int]:
        """The positions of the parameters of these design columns. Thresholds go with the first."""
        wanted = set(columns)
        return [at for at, each in enumerate(self.parameters) if (each.column or 0) in wanted]


def column_parameters(design: Design) -> Iterator[Parameter]:
    """One for each column of the design matrix."""
    if design.intercept:
        yield Parameter(INTERCEPT, ParameterRole.INTERCEPT, column=0)
    for term in design.terms:
        for column in term.columns:
            yield Parameter(design.names[column], ParameterRole.SLOPE, term.name, column)
