"""Fitting a model again to a resample of its rows, and the log of how the refits went."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from oddsmith.analysis.fitted_rows import refit_estimator, used_batch, used_rows
from oddsmith.analysis.performance.predicted_outcomes import level_counts
from oddsmith.core.batch import Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.core.stream import InMemoryStream, Stream
from oddsmith.core.table import distinct_names
from oddsmith.design.design import Factor
from oddsmith.design.learning.cut_points import quantile_terms
from oddsmith.design.learning.splines import place_knots
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.design.special import SpecialColumns
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.formula.tree import Call, Name, columns_in, strip_parentheses
from oddsmith.io.source import ResampledSource
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty, Prespecified
from oddsmith.model.prediction import Predictor
from oddsmith.model.resampling import Resamples, canonical_rows, stratified_folds
from oddsmith.model.resampling.whole_groups import as_separate_groups


@dataclass(frozen=True)
class RefitChunk:
    """Rows that the fit used; and where a refit needs their raw columns, those."""

    rows: Rows
    batch: Batch | None = None

    def log_odds(self, predictor: Predictor) -> Floats:
        """NaN in the rows that the model cannot score."""
        if self.batch is None:
            return predictor.log_odds_of_rows(self.rows)
        return predictor.log_odds(self.batch)[0]


@dataclass(frozen=True)
class Refitter:
    """`refit` fits the numbered resample, or raises an `OddsmithError` that says why it cannot."""

    parts: Stream[RefitChunk]
    refit: Callable[[Resamples, int], FittedModel]
    prepared: PreparedData | None = None  # If the refits keep the model's terms.

    @property
    def rows(self) -> Stream[Rows]:
        return self.parts.map(lambda part: part.rows)

    def predictor(self, model: FittedModel) -> Predictor:
        """It takes every group for a new one. A batched refit shares the model's builder."""
        if model.random_effects is not None:
            model = replace(model, random_effects=model.random_effects.for_new_groups())
        return Predictor(model, None if self.prepared is None else self.prepared.builder)


def has_fixed_terms(model: FittedModel) -> bool:
    """Whether the model is a plain formula, of which the data chose only levels and knots."""
    plain = model.method in (*LIKELIHOOD_METHODS, "gee") and isinstance(model.origin, Prespecified)
    # Only `row_refitter` keeps apart the copies of a group that is drawn twice.
    grouped = model.method == "gee" or model.random_effects is not None
    return plain and (grouped or not quantile_terms(model.spec.formula))


@contextmanager
def row_refitter(fit: Fit) -> Iterator[Refitter]:
    """Repeats only the estimation, on the encoded rows: for a model with fixed terms."""
    with fit.open() as opened, canonical_rows(opened, fit.batches) as prepared:
        refit = partial(_refit_rows, fit.model, prepared)
        yield Refitter(prepared.rows.map(RefitChunk), refit, prepared)


def _refit_rows(
    model: FittedModel, prepared: PreparedData, resamples: Resamples, number: int
) -> FittedModel:
    """A level that the resample lacks is an aliased column, and its rows get no prediction."""
    design, special = prepared.design, prepared.design.plan.special
    gee_cluster = None if model.statistics.correlation is None else special.cluster

    def drawn(rows: Rows) -> Rows:
        counts = resamples.training(rows, [number])
        if gee_cluster is not None:
            copies = as_separate_groups(
                replace(rows, special={**rows.special, "group": rows.special["cluster"]}), counts
            )
            return replace(copies, special={**copies.special, "cluster": copies.special["group"]})
        return counts.rows(rows) if special.group is None else as_separate_groups(rows, counts)

    with prepared.rows.map(drawn).cached() as rows:
        tally = rows.fold(lambda part: part.row_counts)
        if design.response is not None:
            counts = level_counts(rows)
            _check_levels(design.response, [level for level, n in counts.items() if n])
            design = replace(design, response=replace(design.response, n=tuple(counts.values())))
        elif tally.events in (0, tally.n):
            raise OddsmithError("It has only one of the outcomes.")
        factors = tuple(
            replace(factor, knots=place_knots(factor.node, at, rows, tally.rows))
            if factor.knots and isinstance(factor.node, Call)
            else factor
            for at, factor in enumerate(design.factors)
        )
        # The rows carry their weights already, and a sandwich covariance would go unused.
        needed = SpecialColumns(offset=special.offset, group=special.group, cluster=gee_cluster)
        plan = replace(design.plan, special=needed, small_sample=False)
        design = replace(design, plan=plan, factors=factors, weight_scale=tally.n / tally.weight)
        resample = PreparedData(design, tally, rows, tally.rows)
        # Leaving out the resamples that separate would hide the worst overfitting.
        return refit_estimator(model).estimate(resample, False).model


def _check_levels(outcome: Factor, present: Sequence[str]) -> None:
    if absent := [repr(level) for level in outcome.levels if level not in present]:
        raise OddsmithError(f"It has no row with the outcome {join_words(absent)}.")


@contextmanager
def source_refitter(fit: Fit, *, bootstrap: bool = False) -> Iterator[Refitter]:
    """Repeats the whole fit, any search or tuning included, on the resample's raw columns."""
    design, origin, spec = fit.model.design, fit.model.origin, fit.model.spec
    plan, fit_again, kinds = design.plan, fit.refit, dict(design.plan.kinds)
    _check_recountable(plan)

    def chunk(batch: Batch) -> RefitChunk:
        rows = encode_rows(plan, batch) if design.response is None else used_rows(design, batch)
        return RefitChunk(rows, used_batch(batch, rows))

    def refit(resamples: Resamples, number: int) -> FittedModel:
        batches = parts.map(partial(_resampled, plan, resamples, number))
        model = fit_again(ResampledSource(fit.source, kinds, batches)).model
        if design.response and model.design.response:
            _check_levels(design.response, model.design.response.levels)
        return model

    parts = fit.batches().map(chunk)
    if bootstrap and isinstance(origin, Penalty) and origin.folds and plan.special.unit is None:
        # Copies of a row in different folds of the penalty's own cross-validation would leak.
        # So the rows get their folds before they are drawn, and a refit takes those as clusters.
        (name,) = distinct_names(["fold"], fit.source.names)
        folds = stratified_folds(parts.map(lambda part: part.rows), origin.folds, origin.seed)
        parts = parts.map(partial(_with_folds, plan, folds, name)).map(chunk)
        spec = replace(spec, special=replace(spec.special, cluster=name))
        fit_again, kinds[name] = partial(fit_formula, spec, resample=True), Kind.NUMBER
    # A file is parsed only once. Data in memory leave their budget to each refit's own cache.
    with nullcontext(parts) if isinstance(parts, InMemoryStream) else parts.cached() as parts:
        yield Refitter(parts, refit)


def _with_folds(plan: Plan, folds: Resamples, name: str, part: RefitChunk) -> Batch:
    """The rows, with their folds in the column `name`. A counted row is split among its folds."""
    assert part.batch is not None
    yes, no = folds.testing(part.rows)
    row, fold = np.nonzero((yes + no).T)
    batch = part.batch.take(row).with_columns({name: Column(Kind.NUMBER, fold.astype(float))})
    if part.rows.totals is not None:
        batch = _recounted(plan, batch, yes[fold, row], (yes + no)[fold, row])
    return replace(batch, start=part.rows.start)


def _resampled(plan: Plan, resamples: Resamples, number: int, part: RefitChunk) -> Batch:
    assert part.batch is not None
    counts = resamples.training(part.rows, [number])
    yes, totals = counts.yes[0], counts.yes[0] + counts.no[0]
    if part.rows.totals is None:
        return part.batch.take(np.repeat(np.arange(len(totals)), totals.astype(np.intp)))
    return _recounted(plan, part.batch, yes, totals).take(np.flatnonzero(totals))


def _recounted(plan: Plan, batch: Batch, yes: Floats, totals: Floats) -> Batch:
    assert plan.outcome is not None
    options = plan.special
    recounted = {options.counts: totals}
    if options.trials is not None:
        (outcome,) = columns_in(plan.outcome.node)
        recounted = {options.counts: np.ones(len(yes)), options.trials: totals, outcome: yes}
    return batch.with_columns({x: Column(Kind.NUMBER, each) for x, each in recounted.items() if x})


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


@dataclass
class ResampleLog:
    """Failures and fallbacks, so that each is reported. `noun` is "fold" or "resample"."""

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

    def mean(self, values: Floats, labels: Sequence[str]) -> Floats:
        """Of each column, over the resamples in which it has a value."""
        defined = np.isfinite(values).sum(axis=0)
        for label, count in zip(labels, defined.tolist(), strict=True):
            if count < len(values):
                self.remarks.append(f"{label} has no value in {self._some(len(values) - count)}.")
        sums = np.where(np.isfinite(values), values, 0).sum(axis=0)
        return np.asarray(sums / np.where(defined, defined, np.nan))

    @property
    def warnings(self) -> list[str]:
        """Where the figures rest on less than all the resamples or all the rows."""
        messages = []
        if self.failures:
            messages.append(
                f"Left out {self._some(len(self.failures))}, which could not be fitted. The "
                f"first: {self.failures[0]}"
            )
        if self.unscored:
            messages.append(
                f"In {self._some(len(self.unscored))} the refit lacked a level, or a term was "
                "aliased, so it could not predict some rows. Those were left out of its test: "
                f"{pluralize(sum(self.unscored), 'observation')} in all."
            )
        return messages

    @property
    def notes(self) -> list[str]:
        messages = []
        if self.separated:
            messages.append(
                f"In {self._some(self.separated)} separation called for Firth's estimates."
            )
        if self.unconverged:
            messages.append(f"In {self._some(self.unconverged)} the refit did not converge.")
        return messages + self.warnings + self.remarks

    def _some(self, count: int) -> str:
        return f"{count:,} of the {pluralize(self.resamples.count, self.noun)}"
