"""A model's predictions for a table's rows, beside their outcomes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import isclose
from typing import TypedDict, TypeVar

import numpy as np

from oddsmith.analysis.performance.predicted_outcomes import (
    LOG_ODDS,
    OutcomeTotals,
    PredictedOutcomes,
    level_counts,
    level_log_losses,
    outcome_totals,
    prediction_rows,
)
from oddsmith.core.batch import Batch, Column, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words, pluralize
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.core.table import distinct_names
from oddsmith.design.learning.learn_design import check_named_levels_exist
from oddsmith.design.model_frame import RowCounts, Rows, encode_rows
from oddsmith.design.outcome import NominalOutcome
from oddsmith.design.outcome_levels import refuse_other_answers
from oddsmith.design.plan import Plan, make_plan
from oddsmith.design.special import SpecialColumns
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import as_levels
from oddsmith.formula.parser import Formula, parse_expression
from oddsmith.formula.tree import Call, Name, Node, Number, is_condition
from oddsmith.io.source import CellParseError, Source, normalize_name
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Recalibrated
from oddsmith.model.prediction import Predictor, UnscoredRows, prediction_columns

T = TypeVar("T")

GROUPING = "by"  # Among the rows' special columns, their groups as text.
_IF_ABSENT = {
    "counts": "each row counts once",
    "weights": "the rows are not weighted",
    "cluster": "the intervals take the rows as independent",
    "strata": "the intervals take the rows as unstratified",
}


class OutcomeColumns(TypedDict, total=False):
    """Where the data hold the outcome, and how the rows count, if not as in the fit."""

    outcome: str | None
    event: object
    counts: str | None
    trials: str | None
    weights: str | None
    cluster: str | None
    strata: str | None


@dataclass(frozen=True)
class EvaluationData:
    """`notes` say what the rows are; `warnings` are what the user must know of them."""

    predictions: PredictedOutcomes
    apparent: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    many_levels: bool = False

    def title(self, subject: str) -> str:
        return f"Apparent {subject}" if self.apparent else subject[0].upper() + subject[1:]


@dataclass(frozen=True)
class _Chunk:
    rows: Rows
    tally: RowCounts
    unscored: UnscoredRows

    @property
    def owned_bytes(self) -> int:
        return self.rows.owned_bytes


@contextmanager
def training_evaluation_data(fit: Fit) -> Iterator[EvaluationData]:
    with _training_rows(fit) as rows:
        plan = fit.model.design.plan
        yield _with_notes(
            fit.model, plan, predicted_outcomes(plan, rows, rows.fold(outcome_totals)), True, ()
        )


@contextmanager
def _training_rows(fit: Fit) -> Iterator[Stream[Rows]]:
    if fit.model.design.response is None:
        with fit.predictions() as predicted:
            yield predicted.map(lambda part: prediction_rows(part, part.values[0]))
        return
    log_odds = Predictor(fit.model).log_odds_of_rows
    with (
        fit.open() as prepared,
        prepared.rows.map(lambda part: prediction_rows(part, log_odds(part))).cached() as rows,
    ):
        yield rows


@contextmanager
def new_evaluation_data(
    models: Sequence[FittedModel], source: Source, columns: OutcomeColumns, by: str | None = None
) -> Iterator[EvaluationData]:
    """The rows that all the `models` can score, with each one's log odds in turn as their values.

    The outcome is read as for the first that has one. `by` is a column or an expression.
    """
    model = next((each for each in models if each.design.plan.outcome), models[0])
    plan, warnings = outcome_plan(model, source, columns)
    group, plans = grouping(plan, source, by)
    predictors = _shared_columns(models, source)
    source = source.with_missing_rules(
        {x: y for each in models for x, y in each.missing_rules.items()}
    )
    predict = partial(_predict_chunk, list(map(Predictor, models)), plan, group)
    stack = ExitStack()

    def read(
        batches: Stream[Batch],
    ) -> tuple[Stream[_Chunk], tuple[OutcomeTotals, RowCounts, UnscoredRows]]:
        stack.close()
        parts = stack.enter_context(batches.map(predict).cached())
        return parts, parts.fold(
            lambda part: (outcome_totals(part.rows), part.tally, part.unscored), add_elementwise
        )

    with stack:
        parts, (totals, tally, unscored) = read_with_codes(read, source, plans, predictors)
        if columns.get("outcome") is not None or columns.get("event") is not None:
            check_named_levels_exist(plan, tally, source)
        assert plan.outcome is not None
        refuse_other_answers(plan.outcome, tally.outcome_levels)
        if tally.dropped:
            causes = Counter(tally.missing_by_column) | unscored.missing
            why = replace(unscored, missing=causes).causes()
            warnings += (f"Left out {tally.dropped:,} of {pluralize(tally.rows, 'row')}: {why}.",)
        if not totals.n:
            raise OddsmithError(
                " ".join(["No row has both an outcome and a prediction.", *warnings[-1:]])
                + " Check the data."
            )
        predictions = predicted_outcomes(plan, parts.map(lambda part: part.rows), totals)
        fitted_here = (
            each
            for at, each in enumerate(models)
            if _is_training_data(each, model_predictions(predictions, at, len(models)), tally)
        )
        seen = next(fitted_here, None)
        yield _with_notes(seen or model, plan, predictions, seen is not None, warnings)


def grouping(plan: Plan, source: Source, by: object) -> tuple[Node | None, list[Plan]]:
    """`by` as a category; and `plan`, after the plan that reads that."""
    assert plan.outcome is not None
    if by is None:
        return None, [plan]
    if not isinstance(by, str):
        raise OddsmithError(
            f"by= is one column or condition, such as 'sex' or 'age >= 65', not {by!r}."
        )
    formula = Formula(plan.outcome.node, Call("C", (parse_expression(by),)))
    special = SpecialColumns(trials=plan.special.trials)
    made = make_plan(formula, source, special, None, None, type(plan.outcome))
    return made.terms.factors[0], [made, plan]


def read_with_codes(
    read: Callable[[Stream[Batch]], T],
    source: Source,
    plans: Sequence[Plan],
    predictors: Mapping[str, Kind],
) -> T:
    """`read` the columns. As in a fit, clusters and groups are text if any is not a number."""
    kinds = {name: kind for plan in plans for name, kind in plan.kinds.items()} | dict(predictors)
    codes = {name for name in kinds if name not in predictors}
    for plan in plans:
        codes -= plan.kinds.keys() - plan.numeric_levels
    while True:
        try:
            return read(source.checked_batches(kinds, codes))
        except CellParseError as error:
            if error.column not in codes:
                raise
            codes, kinds = codes - {error.column}, kinds | {error.column: Kind.TEXT}


def _shared_columns(models: Sequence[FittedModel], source: Source) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for model in models:
        for name, kind in prediction_columns(model, source).items():
            if kinds.setdefault(name, kind) is not kind:
                raise OddsmithError(
                    f"The models read {name!r} differently, as {kinds[name].name.lower()} and as "
                    f"{kind.name.lower()}. Copy it under another name for one of them."
                )
    return kinds


def model_rows(at: int, count: int, rows: Rows) -> Rows:
    """Rows that hold `count` models' log odds, with only those of one."""
    size = len(rows.values) // count
    return replace(rows, values=rows.values[at * size : (at + 1) * size], labels=(None,) * size)


def model_predictions(predictions: PredictedOutcomes, at: int, count: int) -> PredictedOutcomes:
    if count == 1:
        return predictions
    return replace(predictions, rows=predictions.rows.map(partial(model_rows, at, count)))


def _predict_chunk(
    predictors: Sequence[Predictor], plan: Plan, group: Node | None, batch: Batch
) -> _Chunk:
    log_odds, unscored = predictors[0].log_odds(batch)
    for predictor in predictors[1:]:
        more, also = predictor.log_odds(batch)
        log_odds = np.vstack([log_odds, more])
        log_odds[0, np.isnan(log_odds[-1])] = np.nan
        unscored = replace(unscored + also, missing=unscored.missing | also.missing)
    # As the plan's only term, a missing prediction drops its row like any missing value.
    (name,) = distinct_names([LOG_ODDS.name], batch.columns)
    plan = replace(plan, terms=replace(plan.terms, factors=(Name(name),), terms=((0,),)))
    first = Column(Kind.NUMBER, np.atleast_2d(log_odds)[0])
    rows = encode_rows(plan, batch.with_columns({name: first}))
    del rows.row_counts.missing_by_column[name]
    if group is not None:
        groups = as_levels(Evaluator(batch).value(group)).take(rows.batch_positions)
        rows = replace(rows, special={**rows.special, GROUPING: groups})
    if (outcome := predictors[0].model.design.response) is None:
        kept = (
            rows.values[0].astype(float)
            if log_odds.ndim == 1
            else log_odds[:, rows.batch_positions]
        )
        return _Chunk(prediction_rows(rows, kept), rows.row_counts, unscored)
    labels = rows.response_labels or ()
    levels = outcome.level_indices(labels).take(rows.response)
    if levels.min(initial=0) < 0:
        row = levels.argmin()
        raise OddsmithError(
            f"The outcome is {labels[rows.response[row]]!r} in "
            f"{batch.row_label(int(rows.batch_positions[row]))}, but the model knows only "
            f"{join_words(map(repr, outcome.levels), 10)} for {outcome.name!r}. Correct it, or "
            "leave out such rows."
        )
    known = replace(rows, response=levels, response_labels=outcome.levels)
    return _Chunk(
        prediction_rows(known, log_odds[:, rows.batch_positions]), rows.row_counts, unscored
    )


def outcome_plan(
    model: FittedModel, source: Source, columns: OutcomeColumns
) -> tuple[Plan, tuple[str, ...]]:
    """A plan with no terms, and a warning of each column of the fit that the data lack."""
    for unknown in columns.keys() - OutcomeColumns.__annotations__.keys():
        if unknown == "oversampled":
            raise OddsmithError("oversampled= is for a scorecard only. Take it out.")
        hint = did_you_mean(unknown, OutcomeColumns.__annotations__, "option")
        raise OddsmithError(f"There is no option {unknown!r}. {hint}")
    fitted, outcome, event = model.design.plan, columns.get("outcome"), columns.get("event")
    if model.design.response is not None and event is not None:
        raise OddsmithError(
            "event= is for a binary outcome, and this model predicts every level. Leave it out: "
            "the table has lines for each level."
        )
    node = _outcome_node(fitted, outcome, event)
    present = set(map(normalize_name, source.names))
    options: dict[str, object] = {}
    warnings = []
    for option in ("counts", "trials", "weights", "cluster", "strata"):
        name = fitted.special.unit if option == "cluster" else getattr(fitted.special, option)
        if option in columns:
            options[option] = columns.get(option)
        elif name is not None and normalize_name(name) in present:
            options[option] = name
        elif name is not None and option in _IF_ABSENT:
            warnings.append(f"The data have no column {name!r}, so {_IF_ABSENT[option]}.")
        elif name is not None and outcome is None:
            raise OddsmithError(
                f"The data have no column {name!r}, which held the trials. Name theirs with "
                "trials=, or give trials=None if each row is one observation."
            )
    formula = Formula(node, Number(1, "1"))
    special = SpecialColumns(**options)  # type: ignore[arg-type]
    plan = make_plan(formula, source, special, event, None, model.family.outcome_type)
    return replace(plan, small_sample=model.spec.small_sample), tuple(warnings)


def _outcome_node(fitted: Plan, outcome: object, event: object) -> Node:
    if isinstance(outcome, str):
        return parse_expression(outcome)
    if outcome is not None:
        raise OddsmithError(
            "outcome= is a column's name or a condition, as on the left side of a formula. "
            "Put the outcomes in the table."
        )
    if fitted.outcome is None or (event is not None and is_condition(fitted.outcome.node)):
        cause = "event= needs outcome=" if fitted.outcome else "Known odds name no outcome"
        raise OddsmithError(
            f"{cause}. Give it as on the left side of a formula: outcome='died', or "
            "outcome='status', event='bad'."
        )
    return fitted.outcome.node


def _is_training_data(model: FittedModel, predictions: PredictedOutcomes, tally: RowCounts) -> bool:
    """Whether these are the rows of the fit, passed in again: they have its likelihood."""
    origin, totals = model.origin, predictions.totals
    fitted = origin if isinstance(origin, Recalibrated) else model.statistics
    if (fitted.n, fitted.events) != (totals.n, totals.events):
        return False
    if model.design.response is None:
        _, log_loss = predictions.mean_losses[0]
    else:
        log_loss = predictions.rows.fold(_summed_level_losses) / totals.weight
    if isinstance(origin, Recalibrated):
        return isclose(-log_loss * totals.n, origin.loglik, rel_tol=1e-9)
    return isclose(
        tally.log_binomial_coefficients - log_loss * totals.n, model.predicted_loglik, rel_tol=1e-9
    )


def _summed_level_losses(rows: Rows) -> float:
    return float(level_log_losses(rows) @ rows.case_weights())


def predicted_outcomes(plan: Plan, rows: Stream[Rows], totals: OutcomeTotals) -> PredictedOutcomes:
    cluster = plan.special.unit if len(totals.clusters) > 1 else None
    options = SpecialColumns(
        weights=plan.special.weights, cluster=cluster, strata=plan.special.strata
    )
    return PredictedOutcomes(rows, totals, options, plan.small_sample, plan.survey)


def _with_notes(
    model: FittedModel,
    plan: Plan,
    predictions: PredictedOutcomes,
    apparent: bool,
    warnings: tuple[str, ...],
) -> EvaluationData:
    assert plan.outcome is not None
    totals, weights, cluster = predictions.totals, plan.special.weights, plan.special.unit
    observations = pluralize(totals.n, "observation")
    notes = [f"{plan.outcome.name} in {totals.events:,.0f} of {observations}."]
    if many_levels := isinstance(plan.outcome, NominalOutcome):
        counts = level_counts(predictions.rows)
        shares = join_words(f"{level} in {n:,.0f}" for level, n in counts.items())
        notes = [f"{plan.outcome.name} is {shares} of {observations}."]
        if absent := [repr(level) for level, n in counts.items() if not n]:
            warnings += (
                f"No row has {join_words(absent)}, so the measures that need such rows are NaN, "
                "and the overall AUC or C statistic is of the other levels.",
            )
    if apparent:
        notes.append("Apparent performance, not corrected for optimism: see validate().")
    if apparent and model.random_effects is not None:
        notes.append(
            "Each prediction has its group's own intercept, which was estimated from these same "
            "outcomes. With small groups that overstates performance greatly."
        )
    if weights is not None:
        notes.append(f"Weighted by {weights!r}.")
    if cluster is not None and predictions.special.cluster is None:
        notes.append(f"All rows have one value of {cluster!r}, so {_IF_ABSENT['cluster']}.")
    elif cluster is not None:
        notes.append(f"Intervals allow for the clusters in {cluster!r}.")
    if plan.special.strata is not None:
        notes.append(f"Intervals allow for the strata in {plan.special.strata!r}.")
    if not totals.both_outcomes and not many_levels:
        warnings += (
            f"The event, {plan.outcome.name}, occurs in {'all' if totals.events else 'none'} of "
            "these rows, so the measures that need both outcomes are NaN.",
        )
    return EvaluationData(predictions, apparent, (*notes, *warnings), warnings, many_levels)
