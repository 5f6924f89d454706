"""Fitting a model again to a resample of its rows, and applying the result to those rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.analysis.maxima import FOR_COEFFICIENTS, Blocks, maxima
from oddsmith.analysis.parts import used_part
from oddsmith.batch import Array, Batch, Column, Floats, Kind
from oddsmith.design.packing import Packer
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows, encode
from oddsmith.design.special import SpecialColumns
from oddsmith.design.splines import place_knots
from oddsmith.errors import OddsmithError
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.formula.tree import Call, Name, bare, columns_in
from oddsmith.model.estimate import MaximumLikelihood
from oddsmith.model.fit import Estimate, Fit
from oddsmith.model.limits import fits_at_once
from oddsmith.model.model import Model
from oddsmith.model.origin import Prespecified
from oddsmith.model.resampling import Resamples, settled
from oddsmith.model.scoring import Scorer
from oddsmith.model.surfaces import counted_blocks
from oddsmith.solvers.basis import Basis
from oddsmith.sources.resampled import Resampled
from oddsmith.sources.stream import Ready, Slices, Stream

AT_ONCE = 10  # Folds whose counts of a part are held together.
_MOST_TOGETHER = 30  # Dense columns. With more, a fit of its own gains by sparing curvatures.


@dataclass(frozen=True)
class Part:
    """Rows that the fit used; and where a refit needs their raw columns, those."""

    rows: Rows
    batch: Batch | None = None

    def log_odds(self, scorer: Scorer) -> Floats:
        """NaN in the rows that the model cannot score."""
        if self.batch is None:
            return scorer.log_odds_of_rows(self.rows)
        return scorer.log_odds(self.batch)[0]


class Refitter(ABC):
    parts: Stream[Part]
    packer: Packer | None = None  # Of the design that the refits may keep.

    @abstractmethod
    def refit(self, resamples: Resamples, number: int) -> Model:
        """An `OddsmithError` says why the resample has no model."""

    def together(self, resamples: Resamples) -> dict[int, Model]:
        """The refits that come from one climb, by number. The rest each need `refit`."""
        return {}

    @property
    def rows(self) -> Stream[Rows]:
        return self.parts.map(lambda part: part.rows)


def keeps_its_terms(model: Model) -> bool:
    """Whether the model is a plain formula, of which the data chose only levels and knots."""
    return model.method in LIKELIHOOD_METHODS and isinstance(model.origin, Prespecified)


def refits_together(found: Estimate) -> bool:
    """Whether a resample's fit is a maximum near this one, in the very same columns."""
    model = found.model
    return model.method == "ml" and not any(factor.knots for factor in model.design.factors)


class FromRows(Refitter):
    """For a model that keeps its terms, so that the source need not be read again.

    A level that a resample lacks is an aliased column, and its rows get no prediction.
    """

    def __init__(self, found: Estimate, prepared: Prepared) -> None:
        model = found.model
        self._found, self.prepared = found, prepared
        self.parts, self.packer = prepared.rows.map(Part), prepared.packer
        # Leaving out the resamples that separate would hide the worst overfitting.
        self.method = "auto" if model.evidence.asked == "ml" else model.evidence.asked

    def together(self, resamples: Resamples) -> dict[int, Model]:
        model, basis, peak = self._found.model, self._found.basis, self._found.peak
        if not refits_together(self._found) or self.prepared.packer.dense_width > _MOST_TOGETHER:
            return {}
        assert basis is not None and peak is not None
        models, at_once = {}, min(fits_at_once(self.prepared), AT_ONCE)
        for first in range(0, resamples.count, at_once):
            numbers = np.arange(first, min(first + at_once, resamples.count))
            start = np.repeat(peak.coefficients, len(numbers), axis=0)
            found = maxima(self._blocks(basis, resamples, numbers), start, FOR_COEFFICIENTS)
            for at in np.flatnonzero(found.converged):
                coefficients = basis.original(found.coefficients[at]).copy()
                coefficients[basis.aliases.columns] = np.nan
                models[int(numbers[at])] = replace(model, coefficients=coefficients)
        return models

    def _blocks(self, basis: Basis, resamples: Resamples, numbers: Array) -> Blocks:
        prepared = self.prepared
        if isinstance(prepared.rows, Ready) and isinstance(prepared.blocks, Ready):
            rows, block = prepared.rows.part, basis.block(prepared.blocks.part)
            counts = resamples.training(rows, numbers.tolist())
            yes, no = counts.weighted(rows, prepared.design.weight_scale)
            return lambda fits: Ready(block.counting(yes[fits], no[fits]))
        return lambda fits: basis.blocks(
            counted_blocks(prepared, partial(resamples.training, which=numbers[fits].tolist()))
        )

    def refit(self, resamples: Resamples, number: int) -> Model:
        design = self.prepared.design
        rows = self.prepared.rows.map(partial(_chosen, resamples, number))
        with rows.cached() as rows:
            tally = rows.fold(lambda part: part.tally)
            if tally.events in (0, tally.n):
                raise OddsmithError("It has only one of the outcomes.")
            factors = tuple(
                replace(factor, knots=place_knots(factor.node, at, rows, tally.rows))
                if factor.knots and isinstance(factor.node, Call)
                else factor
                for at, factor in enumerate(design.factors)
            )
            # The other options are in the rows already, and would only add sandwich errors.
            plan = replace(design.plan, options=SpecialColumns(offset=design.plan.options.offset))
            design = replace(
                design, plan=plan, factors=factors, weight_scale=tally.n / tally.weight
            )
            return (
                MaximumLikelihood(self.method)
                .estimate(Prepared(design, tally, rows, tally.rows), False)
                .model
            )


class FromSource(Refitter):
    """For any model: `Fit.refit` is handed the resample as a source.

    The plan of a search reads every column that was searched, whether or not it was chosen.
    """

    def __init__(self, fit: Fit, parts: Stream[Part]) -> None:
        self._fit, self.parts = fit, parts

    def refit(self, resamples: Resamples, number: int) -> Model:
        plan = self._fit.model.design.plan
        batches = self.parts.map(partial(_resampled, plan, resamples, number))
        return self._fit.refit(Resampled(self._fit.source, plan.kinds, batches)).model


@contextmanager
def from_rows(fit: Fit) -> Iterator[Refitter]:
    with fit.open() as opened, settled(opened, fit.batches) as prepared:
        yield FromRows(fit.estimate, prepared)


@contextmanager
def from_source(fit: Fit) -> Iterator[Refitter]:
    plan = fit.model.design.plan
    _check_recountable(plan)
    parts = fit.batches().map(partial(_used, plan))
    # A file is parsed only once. Data in memory leave their budget to each refit's own cache.
    with nullcontext(parts) if isinstance(parts, Slices) else parts.cached() as parts:
        yield FromSource(fit, parts)


def _chosen(resamples: Resamples, number: int, part: Rows) -> Rows:
    return resamples.training(part, [number]).rows(part)


def _used(plan: Plan, batch: Batch) -> Part:
    rows = encode(plan, batch)
    return Part(rows, used_part(batch, rows))


def _resampled(plan: Plan, resamples: Resamples, number: int, part: Part) -> Batch:
    assert part.batch is not None
    assert plan.outcome is not None
    counts, options = resamples.training(part.rows, [number]), plan.options
    yes, totals = counts.yes[0], counts.yes[0] + counts.no[0]
    if part.rows.totals is None:
        return part.batch.take(np.repeat(np.arange(len(totals)), totals.astype(np.intp)))
    recounted = {options.counts: totals}
    if options.trials is not None:
        (outcome,) = columns_in(plan.outcome.node)
        recounted = {options.counts: np.ones(len(yes)), options.trials: totals, outcome: yes}
    columns = {name: Column(Kind.NUMBER, each) for name, each in recounted.items() if name}
    return part.batch.with_columns(columns).take(np.flatnonzero(totals))


def _check_recountable(plan: Plan) -> None:
    """A resample of counted rows has other counts, which need columns of their own to go in."""
    assert plan.outcome is not None
    options, outcome = plan.options, bare(plan.outcome.node)
    rewritten = {options.counts, options.trials}
    if options.trials is not None:
        if not isinstance(outcome, Name):
            raise OddsmithError(
                "To validate this model, its number of events must be a column and not a "
                "calculation. Add that column to the data, and fit again."
            )
        rewritten.add(outcome.name)
    for name in rewritten & {*plan.predictors, options.weights, options.cluster} - {None}:
        raise OddsmithError(
            f"Resampling changes the counts in {name!r}, which this model also uses as it stands. "
            "Copy the column under another name for that use, and fit again."
        )
