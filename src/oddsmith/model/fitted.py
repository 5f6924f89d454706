"""A fitted model together with access to the rows that it was fitted to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from math import isclose
from typing import NoReturn

import numpy as np

from oddsmith.core.batch import Batch
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk, Stream, add_elementwise
from oddsmith.core.table import TableData
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.extremes import Extremes, column_extremes, measured_columns, merged_extremes
from oddsmith.design.matrix_builder import DesignMatrixBuilder, recode_rows
from oddsmith.design.model_frame import RowCounts, Rows, encode_rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData, read_rows
from oddsmith.families.binary.likelihood import log_likelihood
from oddsmith.inference.wald import Intervals
from oddsmith.io.source import Source
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor
from oddsmith.model.spec import ModelSpec
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.modes import Points
from oddsmith.optimize.newton import OptimizeResult


@dataclass(frozen=True)
class Estimate:
    """An estimator's result. `optimum` is in `basis`, and before FLIC refits the intercept."""

    model: FittedModel
    basis: Basis | None = None
    optimum: OptimizeResult | None = None
    tables: Mapping[str, TableData] = field(default_factory=dict)  # A trace, a penalty's path.
    # Where Firth's likelihood has several modes: the points of it that were evaluated, in `basis`,
    # and the profile intervals, which the fit needed.
    visited: Points | None = None
    profiled: Intervals | None = None


@dataclass(frozen=True)
class Fit:
    """An estimate with its data. `refit` repeats the whole procedure on other rows."""

    estimate: Estimate
    source: Source
    row_counts: RowCounts
    n_rows: int
    cached_rows: PreparedData | None  # The rows used, where they are few or have reduced to counts.
    refit: Callable[[Source], "Fit"]

    @property
    def model(self) -> FittedModel:
        return self.estimate.model

    def with_spec(self, spec: ModelSpec) -> "Fit":
        """The same fit, whose model records the call that made it."""
        return replace(self, estimate=replace(self.estimate, model=replace(self.model, spec=spec)))

    @contextmanager
    def open(self) -> Iterator[PreparedData]:
        """The rows used in the fit. Equal rows may be aggregated into counts."""
        if self.cached_rows is not None:
            yield self.cached_rows
            return
        with self._read().cached() as rows:
            prepared = self._prepared(rows)
            if not self.source.is_repeatable:
                self._check_prepared(prepared)
            yield prepared

    @contextmanager
    def predictions(self, factors: Sequence[int] = ()) -> Iterator[Stream[Rows]]:
        """The rows used, holding only their linear predictor and then these `factors`."""
        with self._predicted(
            self.cached_rows or self._prepared(self._read()), factors
        ).cached() as rows:
            if self.cached_rows is None and not self.source.is_repeatable:
                self._check_unchanged(
                    rows, partial(_predicted_loglik, self.model.design.weight_scale)
                )
            yield rows

    def batches(self) -> Stream[Batch]:
        """All the input's rows, used or not, with the columns that the fit read."""
        if not self.source.is_repeatable:
            self._check_prepared(self._prepared(self._read()))
        return self.source.batches(self.model.design.plan.kinds)

    def extremes(self) -> Mapping[str, Extremes]:
        """Of the rows used. This takes a pass, unless the fit measured them as it read."""
        plan = self.model.design.plan
        if self.row_counts.extremes or not measured_columns(plan):
            return self.row_counts.extremes
        return self.batches().fold(partial(_extremes_of_used, plan), merged_extremes)

    def _read(self) -> Stream[Rows]:
        return read_rows(self.model.design.plan, self.source)

    def _prepared(self, rows: Stream[Rows]) -> PreparedData:
        design = self.model.design
        return PreparedData(
            design, self.row_counts, rows.map(partial(_recoded, design)), self.n_rows
        )

    def _predicted(self, prepared: PreparedData, factors: Sequence[int] = ()) -> Stream[Rows]:
        predictor = Predictor(self.model, prepared.builder)
        return prepared.rows.map(partial(_with_log_odds, predictor, factors))

    def _check_prepared(self, prepared: PreparedData) -> None:
        model = self.model
        if model.random_effects is not None:
            self._check_unchanged(self._predicted(prepared), partial(_predicted_loglik, 1.0))
            return
        if model.design.plan.special.matched is None:
            self._check_unchanged(prepared.rows, partial(_loglik, model, prepared.builder))
            return
        # A set's rows may lie in several parts, so the parts have no likelihoods of their own.
        blocks, parameters = model.family.blocks(prepared), model.prediction_coefficients
        loglik = model.family.total(blocks, parameters[np.newaxis], False).loglik.item()
        self._check_totals(prepared.rows.fold(lambda part: part.row_counts.rows), loglik)

    def _check_unchanged(self, rows: Stream[Rows], loglik_of: Callable[[Rows], float]) -> None:
        self._check_totals(*rows.fold(lambda x: (x.row_counts.rows, loglik_of(x)), add_elementwise))

    def _check_totals(self, count: int, loglik: float) -> None:
        """The data count as unchanged if the number of rows and the log-likelihood match."""
        model, counts = self.model, self.row_counts
        if count != counts.rows or not isclose(
            loglik + counts.log_binomial_coefficients,
            model.predicted_loglik,
            rel_tol=1e-8,
            abs_tol=1e-6,
        ):
            _raise_changed()


def _extremes_of_used(plan: Plan, batch: Batch) -> dict[str, Extremes]:
    return column_extremes(plan, batch, encode_rows(plan, batch).used)


def _with_log_odds(predictor: Predictor, factors: Sequence[int], rows: Rows) -> Rows:
    log_odds = np.empty(len(rows))  # No view, so that a cache counts its bytes.
    predictor.apply_to_values(
        list(rows.values), rows.offset, len(rows), predictor.linear_predictor, log_odds[np.newaxis]
    )
    log_odds = predictor.with_groups(log_odds, rows.special.get("group"))
    return replace(
        rows.with_special("offset", None),
        values=(log_odds, *(rows.values[at] for at in factors)),
        labels=(None, *(rows.labels[at] for at in factors)),
        sums=(),
    )


def _loglik(model: FittedModel, builder: DesignMatrixBuilder, rows: Rows) -> float:
    family, parameters = model.family, model.prediction_coefficients[np.newaxis]
    blocks = (
        builder.build_block(family.block, rows.take(x)) for x in builder.block_slices(len(rows))
    )
    return sum(float(family.sums(parameters, False, block).loglik[0]) for block in blocks)


def _predicted_loglik(weight_scale: float, rows: Rows) -> float:
    block = BinomialBlock(
        rows.values[0][np.newaxis], *rows.weighted_outcomes(weight_scale), single=rows.single
    )
    return log_likelihood(SingleChunk(block), np.ones(1))


def _recoded(design: Design, rows: Rows) -> Rows:
    """The rows in the design's coding. The log-likelihood cannot reveal a new level, so check."""
    recoded = recode_rows(design, rows)
    if design.response and recoded.response.min(initial=0) < 0:
        _raise_changed()
    for factor, old, new in zip(design.factors, rows.values, recoded.values, strict=True):
        if factor.levels:
            unseen = new is not old and new.min(initial=0) < 0
        else:
            unseen = factor.discrete and new.dtype != bool
        if unseen:
            _raise_changed()
    return recoded


def _raise_changed() -> NoReturn:
    raise OddsmithError(
        "The data have changed since this model was fitted, and were too large to copy. "
        "Fit the model again, or fit it to a copy that you leave as it is."
    )
