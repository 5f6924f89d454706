"""A fitted model together with the way back to its rows."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import isclose
from typing import NoReturn, TypeVar

import numpy as np

from oddsmith.batch import Batch, Floats
from oddsmith.design.design import Design
from oddsmith.design.packing import recoded
from oddsmith.design.prepare import Prepared, read_rows
from oddsmith.design.rows import Rows, Tally
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.predicted import Predicted, log_likelihoods, predicted
from oddsmith.solvers.basis import Basis
from oddsmith.solvers.newton import Peak
from oddsmith.sources.source import Source
from oddsmith.sources.stream import Stream
from oddsmith.table import TableData

T = TypeVar("T")


@dataclass(frozen=True)
class Estimate:
    """What a method of fitting returns. `peak` is in `basis`, and before any FLIC shift."""

    model: Model
    basis: Basis | None = None
    peak: Peak | None = None
    tables: Mapping[str, TableData] = field(default_factory=dict)  # A trace, a penalty's path.


@dataclass(frozen=True)
class Fit:
    """`refit` repeats on other rows everything that was learned from these."""

    estimate: Estimate
    source: Source
    tally: Tally
    size: int
    held: Prepared | None  # The rows used, where they are few or have reduced to counts.
    refit: Callable[[Source], "Fit"]

    @property
    def model(self) -> Model:
        return self.estimate.model

    @property
    def may_have_changed(self) -> bool:
        return self.held is None and not self.source.steady

    @contextmanager
    def open(self) -> Iterator[Prepared]:
        """The rows used, ready for passes. They may be counts of equal rows."""
        if self.held is not None:
            yield self.held
            return
        with read_rows(self.model.design.plan, self.source).cached() as rows:
            prepared = self._prepared(rows)
            if not self.source.steady:
                self._check(prepared)
            yield prepared

    def batches(self) -> Stream[Batch]:
        """All the input's rows, used or not, with the columns that the fit read."""
        plan = self.model.design.plan
        if not self.source.steady:
            self._check(self._prepared(read_rows(plan, self.source)))
        return self.source.batches(plan.kinds)

    def unchecked(self) -> Prepared:
        """The rows used, for a pass that itself hands their `traces` to `verify`."""
        return self.held or self._prepared(read_rows(self.model.design.plan, self.source))

    def fold(
        self,
        function: Callable[[Predicted], T],
        merge: Callable[[T, T], T] = operator.add,
        parts: Stream[Predicted] | None = None,
    ) -> T:
        """One pass over the rows used and their log odds, or `parts` of those, that checks them."""
        parts = parts or predicted(self.model, self.unchecked())
        if not self.may_have_changed:
            return parts.fold(function, merge)
        scale = self.model.design.weight_scale
        found, traced = parts.fold(
            lambda part: (function(part), traces(scale, part)),
            lambda a, b: (merge(a[0], b[0]), a[1] + b[1]),
        )
        self.verify(traced)
        return found

    @contextmanager
    def outcomes(self) -> Iterator[Stream[Predicted]]:
        """The log odds without the terms' values, ready for passes. Give the first to `fold`."""
        parts = predicted(self.model, self.unchecked())
        with (parts if self.held else parts.map(Predicted.without_values)).cached() as parts:
            yield parts

    def verify(self, traced: Floats) -> None:
        if traced[0] != self.tally.rows or not self.has_loglik(traced[1], 1e-8):
            _changed()

    def has_loglik(self, loglik: float, within: float) -> bool:
        """Whether rows with this log-likelihood can be those that the model was fitted to."""
        assert self.model.evidence is not None
        own = self.model.evidence.loglik
        return isclose(loglik + self.tally.constant, own, rel_tol=within, abs_tol=100 * within)

    def _prepared(self, rows: Stream[Rows]) -> Prepared:
        design = self.model.design
        return Prepared(design, self.tally, rows.map(partial(_recoded, design)), self.size)

    def _check(self, prepared: Prepared) -> None:
        scale = self.model.design.weight_scale
        self.verify(predicted(self.model, prepared).fold(partial(traces, scale)))


def _recoded(design: Design, rows: Rows) -> Rows:
    """A level that the fit never saw would upset a pass before its end could tell of the change."""
    found = recoded(design, rows)
    pairs = zip(rows.values, found.values, strict=True)
    if any(new is not old and new.min(initial=0) < 0 for old, new in pairs):
        _changed()
    return found


def _changed() -> NoReturn:
    raise OddsmithError(
        "The data have changed since this model was fitted, and were too large to copy. "
        "Fit the model again, or fit it to a copy that you leave as it is."
    )


def traces(weight_scale: float, part: Predicted) -> Floats:
    """Sums that change with the rows: how many were read, then each log-likelihood."""
    logliks = log_likelihoods(part.rows, part.log_odds, weight_scale)
    return np.array([part.rows.tally.rows, *logliks])
