"""What every model holds, and its plain figures."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from typing import Self

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.core.table import TableData
from oddsmith.inference.wald import Intervals
from oddsmith.model.fitted import Fit
from oddsmith.model.intervals import (
    check_likelihood_valid,
    default_interval,
    profile_intervals,
    wald_coefficient_intervals,
)
from oddsmith.model.model import FitStatistics, FittedModel
from oddsmith.model.ranges import ColumnRange, column_ranges
from oddsmith.present.progress_bar import showing_progress


class ModelBase:
    def __init__(self, record: FittedModel, fit: Fit | None = None) -> None:
        self._record, self._fit = record, fit
        self._profiles: dict[tuple[float, bool], Intervals] = {}

    @property
    def formula(self) -> str:
        """The formula with its terms written out."""
        return self._record.design.formula

    @property
    def coef(self) -> dict[str, float]:
        """Each coefficient's log odds, by name; NaN if it is aliased."""
        return dict(zip(self._record.design.names, self._record.coefficients.tolist(), strict=True))

    @property
    def se(self) -> dict[str, float]:
        """Each coefficient's standard error, by name; NaN where there is none."""
        return dict(zip(self._record.design.names, self._record.std_errors.tolist(), strict=True))

    @property
    def cov(self) -> Floats:
        """The coefficients' covariance matrix, in the order of `coef`."""
        cov, width = self._record.covariance.matrix, self._record.design.n_columns
        return np.full((width, width), np.nan) if cov is None else cov.copy()

    @property
    def method(self) -> str:
        """The method that was used: "ml", "firth", "flic", "gradient ascent" and so on."""
        return self._record.method

    @property
    def loglik(self) -> float:
        """The log-likelihood at `coef`, with no penalty."""
        return self._evidence("loglik").loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice the estimated coefficients, less twice the log-likelihood."""
        evidence = self._evidence("aic")
        return 2 * (evidence.freedom or evidence.parameters) - 2 * evidence.loglik

    @property
    def n(self) -> int:
        """The observations used. Counts and trials add up."""
        return round(self._evidence("n").n)

    @property
    def events(self) -> int:
        """The observations that have the event."""
        return round(self._evidence("events").events)

    @property
    def n_dropped(self) -> int:
        """The rows left out for missing values."""
        return self._evidence("n_dropped").dropped

    @property
    def n_patterns(self) -> int:
        """The combinations of the conditions and categories: the most rows of an odds table."""
        return prod(factor.n_levels for factor in self._record.design.factors if factor.discrete)

    @property
    def converged(self) -> bool:
        """False only where gradient ascent did not reach a maximum; other methods raise."""
        return not self._record.from_data or self._record.statistics.converged

    @property
    def separation(self) -> tuple[str, ...]:
        """The coefficients that maximum likelihood would make infinite."""
        return self._record.statistics.separation if self._record.from_data else ()

    @property
    def aliased(self) -> tuple[str, ...]:
        """The coefficients that earlier ones determine."""
        return tuple(self._record.design.names[at] for at in sorted(self._record.aliases.columns))

    @property
    def notes(self) -> tuple[str, ...]:
        """The fit's warnings, then remarks on its method and its file."""
        return self._record.warnings + self._record.notes + self._record.source_notes

    def __getstate__(self) -> dict[str, object]:
        """A pickle is a saved model: it holds no rows."""
        return {
            "_record": replace(self._complete_record(), source_notes=(), ranges=self._ranges),
            "_fit": None,
            "_profiles": {},
        }

    def _evidence(self, wanted: str) -> FitStatistics:
        if not self._record.from_data:
            raise _NotFittedError(
                f"A model from known odds has no {wanted}. Fit one to data with om.fit."
            )
        return self._record.statistics

    def _fitted(self, wanted: str) -> Fit:
        if self._fit is None:
            raise _NotFittedError(
                f"{wanted} needs the rows that the model was fitted to, and this model holds none. "
                "Refit it with om.fit(formula, data)."
            )
        return self._fit

    @contextmanager
    def _with_rows_open(self) -> Iterator[Self]:
        """The same model, for many calls that then share one reading and checking of its rows."""
        if self._fit is None:
            yield self
            return
        with showing_progress(), self._fit.open() as prepared:
            same = object.__new__(type(self))
            vars(same).update(vars(self), _fit=replace(self._fit, cached_rows=prepared))
            yield same

    def _method_table(self, name: str, method: str) -> TableData:
        if self._fit is None or name not in self._fit.estimate.tables:
            raise _NotFittedError(f"This model has no {name}. Refit it with method={method}.")
        return self._fit.estimate.tables[name]

    def _limits(self, interval: str | None = None, level: float = 0.95) -> Intervals:
        record = self._record
        if interval not in (None, "wald", "profile"):
            raise OddsmithError(f"interval is 'wald' or 'profile', not {interval!r}.")
        kind = interval or default_interval(record)
        if kind == "wald":
            return wald_coefficient_intervals(record, level)
        for stored in record.stored_intervals:
            if (stored.kind, stored.level) == (kind, level):
                return stored
        check_likelihood_valid(record, "Profile intervals")
        fit, key = self._fitted("A profile interval at this level"), (level, interval is not None)
        if key not in self._profiles:
            with showing_progress(), fit.open() as prepared:
                self._profiles[key] = profile_intervals(
                    fit.estimate, prepared, level, all_terms=key[1]
                )
        return self._profiles[key]

    @lazy
    def _ranges(self) -> Mapping[str, ColumnRange]:
        if self._fit is None:
            return self._record.ranges
        try:
            with showing_progress():
                return column_ranges(self._record.design.plan, self._fit.batches())
        except OddsmithError:
            return {}  # A model whose data have changed or gone can still be saved.

    def _ranged_record(self) -> FittedModel:
        """The model with the range that each column had in the fit."""
        return replace(self._record, ranges=self._ranges)

    def _complete_record(self) -> FittedModel:
        """The model with the profile limits that it could not work out without its rows."""
        if default_interval(self._record) == "profile":
            return replace(self._record, stored_intervals=(self._limits(),))
        return self._record


class _NotFittedError(OddsmithError, AttributeError):
    """Also an AttributeError, so that `hasattr` and a notebook's completion pass over it."""
