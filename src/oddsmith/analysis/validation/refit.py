"""Fitting a model again to a resample of its rows, and applying the result to those rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from oddsmith.analysis.batched_fits import COEFFICIENT_TOLERANCE, BlocksForFits, batched_mle
from oddsmith.analysis.fitted_rows import used_batch
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream
from oddsmith.design.learning.splines import place_knots
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.design.special import SpecialColumns
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.formula.tree import Call, Name, columns_in, strip_parentheses
from oddsmith.io.source import ResampledSource
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.estimators.penalised_problem import resample_weighted_blocks
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.intervals import fits_per_batch
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Prespecified
from oddsmith.model.prediction import Predictor
from oddsmith.model.resampling import Resamples, canonical_rows
from oddsmith.optimize.aliasing import Basis

FOLDS_PER_BATCH = 10  # Folds whose counts of a part are held together.
_MAX_TOGETHER = 30  # Dense columns. With more, a fit of its own gains by sparing curvatures.


@dataclass(frozen=True)
class RefitChunk:
    """Rows that the fit used; and where a refit needs their raw columns, those."""

    rows: Rows
    batch: Batch | None = None

    def log_odds(self, scorer: Predictor) -> Floats:
        """NaN in the rows that the model cannot score."""
        if self.batch is None:
            return scorer.log_odds_of_rows(self.rows)
        return scorer.log_odds(self.batch)[0]


class Refitter(ABC):
    parts: Stream[RefitChunk]
    builder: DesignMatrixBuilder | None = None  # Of the design that the refits may keep.

    @abstractmethod
    def refit(self, resamples: Resamples, number: int) -> FittedModel:
        """An `OddsmithError` says why the resample has no model."""

    def refit_batch(self, resamples: Resamples) -> dict[int, FittedModel]:
        """The refits that come from one climb, by number. The rest each need `refit`."""
        return {}

    @property
    def rows(self) -> Stream[Rows]:
        return self.parts.map(lambda part: part.rows)


def has_fixed_terms(model: FittedModel) -> bool:
    """Whether the model is a plain formula, of which the data chose only levels and knots."""
    return model.method in LIKELIHOOD_METHODS and isinstance(model.origin, Prespecified)


def can_batch_refits(found: Estimate) -> bool:
    """Whether a resample's fit is a maximum near this one, in the very same columns."""
    model = found.model
    return model.method == "ml" and not any(factor.knots for factor in model.design.factors)


class RowRefitter(Refitter):
    """For a model that keeps its terms, so that the source need not be read again.

    A level that a resample lacks is an aliased column, and its rows get no prediction.
    """

    def __init__(self, found: Estimate, prepared: PreparedData) -> None:
        model = found.model
        self._found, self.prepared = found, prepared
        self.parts, self.builder = prepared.rows.map(RefitChunk), prepared.builder
        # Leaving out the resamples that separate would hide the worst overfitting.
        self.method = "auto" if model.statistics.asked == "ml" else model.statistics.asked

    def refit_batch(self, resamples: Resamples) -> dict[int, FittedModel]:
        model, basis, peak = self._found.model, self._found.basis, self._found.optimum
        if (
            not can_batch_refits(self._found)
            or self.prepared.builder.n_dense_columns > _MAX_TOGETHER
        ):
            return {}
        assert basis is not None and peak is not None
        models, at_once = {}, min(fits_per_batch(self.prepared), FOLDS_PER_BATCH)
        for first in range(0, resamples.count, at_once):
            numbers = np.arange(first, min(first + at_once, resamples.count))
            start = np.repeat(peak.coefficients, len(numbers), axis=0)
            found = batched_mle(
                self._blocks(basis, resamples, numbers), start, COEFFICIENT_TOLERANCE
            )
            for at in np.flatnonzero(found.converged):
                coefficients = basis.to_original(found.coefficients[at]).copy()
                coefficients[basis.aliases.columns] = np.nan
                models[int(numbers[at])] = replace(model, coefficients=coefficients)
        return models

    def _blocks(self, basis: Basis, resamples: Resamples, numbers: Array) -> BlocksForFits:
        prepared = self.prepared
        if isinstance(prepared.rows, SingleChunk) and isinstance(prepared.blocks, SingleChunk):
            rows, block = prepared.rows.part, basis.transform(prepared.blocks.part)
            counts = resamples.training(rows, numbers.tolist())
            yes, no = counts.weighted(rows, prepared.design.weight_scale)
            return lambda fits: SingleChunk(block.with_response(yes[fits], no[fits]))
        return lambda fits: basis.transform_stream(
            resample_weighted_blocks(
                prepared, partial(resamples.training, which=numbers[fits].tolist())
            )
        )

    def refit(self, resamples: Resamples, number: int) -> FittedModel:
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
            plan = replace(design.plan, special=SpecialColumns(offset=design.plan.special.offset))
            design = replace(
                design, plan=plan, factors=factors, weight_scale=tally.n / tally.weight
            )
            return (
                MaximumLikelihood(self.method)
                .estimate(PreparedData(design, tally, rows, tally.rows), False)
                .model
            )


class SourceRefitter(Refitter):
    """For any model: `Fit.refit` is handed the resample as a source.

    The plan of a search reads every column that was searched, whether or not it was chosen.
    """

    def __init__(self, fit: Fit, parts: Stream[RefitChunk]) -> None:
        self._fit, self.parts = fit, parts

    def refit(self, resamples: Resamples, number: int) -> FittedModel:
        plan = self._fit.model.design.plan
        batches = self.parts.map(partial(_resampled, plan, resamples, number))
        return self._fit.refit(ResampledSource(self._fit.source, plan.kinds, batches)).model


@contextmanager
def row_refitter(fit: Fit) -> Iterator[Refitter]:
    with fit.open() as opened, canonical_rows(opened, fit.batches) as prepared:
        yield RowRefitter(fit.estimate, prepared)


@contextmanager
def source_refitter(fit: Fit) -> Iterator[Refitter]:
    plan = fit.model.design.plan
    _check_recountable(plan)
    parts = fit.batches().map(partial(_used, plan))
    # A file is parsed only once. Data in memory leave their budget to each refit's own cache.
    with nullcontext(parts) if isinstance(parts, InMemoryStream) else parts.cached() as parts:
        yield SourceRefitter(fit, parts)


def _chosen(resamples: Resamples, number: int, part: Rows) -> Rows:
    return resamples.training(part, [number]).rows(part)


def _used(plan: Plan, batch: Batch) -> RefitChunk:
    rows = encode_rows(plan, batch)
    return RefitChunk(rows, used_batch(batch, rows))


def _resampled(plan: Plan, resamples: Resamples, number: int, part: RefitChunk) -> Batch:
    assert part.batch is not None
    assert plan.outcome is not None
    counts, options = resamples.training(part.rows, [number]), plan.special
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
    options, outcome = plan.special, strip_parentheses(plan.outcome.node)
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


# What befell the resamples of a validation, so that none is passed over in silence.


@dataclass
class ResampleLog:
    """`noun` is what one of the resamples is called."""

    noun: str
    resamples: Resamples
    separated: int = 0
    unconverged: int = 0
    failures: list[str] = field(default_factory=list)
    unscored: list[float] = field(default_factory=list)  # Test observations, where there are any.
    remarks: list[str] = field(default_factory=list)

    def refit(self, refitter: Refitter, number: int) -> FittedModel | None:
        """None where the resample has no model; an error once that is so of half of them."""
        try:
            model = refitter.refit(self.resamples, number)
        except OddsmithError as error:
            self.failures.append(str(error).split("\n")[0])
            if 2 * len(self.failures) >= self.resamples.count:
                raise OddsmithError(
                    f"The model cannot be validated: {self._some(len(self.failures))} could not "
                    f"be fitted. The first: {self.failures[0]}"
                ) from error
            return None
        self.separated += bool(model.statistics.separation)
        self.unconverged += not model.statistics.converged
        return model

    def left_out(self, observations: float) -> None:
        if observations:
            self.unscored.append(observations)

    def mean(self, found: Floats, labels: Sequence[str]) -> Floats:
        """Of each column, over the resamples in which it has a value."""
        defined = np.isfinite(found).sum(axis=0)
        for label, count in zip(labels, defined.tolist(), strict=True):
            if count < len(found):
                self.remarks.append(f"{label} has no value in {self._some(len(found) - count)}.")
        sums = np.where(np.isfinite(found), found, 0).sum(axis=0)
        return np.asarray(sums / np.where(defined, defined, np.nan))

    @property
    def warnings(self) -> list[str]:
        """Where the figures rest on less than all the resamples or all the rows."""
        said = []
        if self.failures:
            said.append(
                f"Left out {self._some(len(self.failures))}, which could not be fitted. The "
                f"first: {self.failures[0]}"
            )
        if self.unscored:
            said.append(
                f"In {self._some(len(self.unscored))} the refit lacked a level, or a term was "
                "aliased, so it could not predict some rows. Those were left out of its test: "
                f"{pluralize(sum(self.unscored), 'observation')} in all."
            )
        return said

    @property
    def notes(self) -> list[str]:
        said = []
        if self.separated:
            said.append(f"In {self._some(self.separated)} separation called for Firth's estimates.")
        if self.unconverged:
            said.append(f"In {self._some(self.unconverged)} the refit did not converge.")
        return said + self.warnings + self.remarks

    def _some(self, count: int) -> str:
        return f"{count:,} of the {pluralize(self.resamples.count, self.noun)}"
