"""From the columns' statistics to the design: checks on the data, then levels and knots."""

from collections.abc import Mapping
from functools import partial

from oddsmith.core.batch import Batch, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words, pluralize
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.learning.categories import learn_category, learn_response, reference_names
from oddsmith.design.learning.column_stats import MAX_LEVELS, ColumnStats
from oddsmith.design.learning.splines import place_knots
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.design.outcome import NominalOutcome
from oddsmith.design.outcome_levels import refuse_other_answers
from oddsmith.design.plan import Plan
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import literal_label
from oddsmith.formula.tree import (
    Call,
    Node,
    columns_in,
    unparse,
)
from oddsmith.formula.type_check import kind_of
from oddsmith.io.source import Source

# A mean outside this range has a square that underflows or overflows.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-140, 1e140


def learn_design(
    plan: Plan,
    found: ColumnStats,
    rows: Stream[Rows],
    reference: Mapping[str, object],
    resample: bool,
) -> Design:
    response = _learn_outcome(plan, found.row_counts, reference, resample)
    factors = []
    for at, (node, counts) in enumerate(zip(plan.terms.factors, found.level_counts, strict=True)):
        mean = found.sums[at] / found.row_counts.weight
        if mean and not _MIN_MAGNITUDE < abs(mean) < _MAX_MAGNITUDE:
            raise OddsmithError(
                f"{unparse(node)!r} has values near {mean:.3g}, whose squares no computer number "
                "holds. Rescale it."
            )
        if isinstance(node, Call) and node.function == "spline":
            factors.append(
                Factor(
                    node, Role.SPLINE, knots=place_knots(node, at, rows, found.n_rows), mean=mean
                )
            )
        elif counts is None:
            factors.append(Factor(node, Role.NUMBER, mean=mean))
        elif (kind := kind_of(node, plan.kinds)) is Kind.TEXT:
            factors.append(learn_category(node, plan, counts, reference, resample))
        else:
            n, events = zip(*(counts.get(level, (0, 0)) for level in "01"), strict=True)
            role = Role.CONDITION if kind is Kind.BOOLEAN else Role.ZERO_ONE
            factors.append(Factor(node, role, mean=mean, n=n, events=events))
    categories = [
        name
        for each in (*factors, response)
        if each and each.role is Role.CATEGORY
        for name in reference_names(each.node)
    ]
    for name in reference.keys() - categories:
        raise OddsmithError(
            f"reference= names {name!r}, which is no category of this model. "
            f"{did_you_mean(str(name), dict.fromkeys(categories), 'category term')} "
            "To make a category of numbers, write C(x)."
        )
    return Design(plan, tuple(factors), found.row_counts.n / found.row_counts.weight, response)


def dropped_phrase(tally: RowCounts) -> str:
    """`3 rows with missing values (age: 2, bmi: 1)`."""
    by_column = join_words(
        (f"{name}: {rows:,}" for name, rows in tally.missing_by_column.most_common()), 12
    )
    return f"{pluralize(tally.dropped, 'row')} with missing values ({by_column})"


def _learn_outcome(
    plan: Plan, tally: RowCounts, reference: Mapping[str, object], resample: bool
) -> Factor | None:
    """Check that the outcome varies. One with many levels comes back as a category."""
    outcome = plan.outcome
    assert outcome is not None
    dropped = f", after dropping {dropped_phrase(tally)}" if tally.dropped else ""
    used = f"the {pluralize(tally.n, 'row')} used{dropped}"
    if not tally.n:
        remedy = "Leave out the columns that are mostly empty." if dropped else "Check the data."
        raise OddsmithError(f"There are no rows to fit{dropped}. {remedy}")
    if isinstance(outcome, NominalOutcome):
        response = learn_response(outcome, plan, tally.outcome_counts, reference, resample)
        if response.n_levels == 1:
            raise OddsmithError(
                f"The outcome {outcome.name!r} is {response.levels[0]!r} in all of {used}. A fit "
                "needs two or more levels: check the outcome and any filter on the data."
            )
        return response
    refuse_other_answers(outcome, tally.outcome_levels)
    if tally.events in (0, tally.n):
        raise OddsmithError(
            f"The event, {outcome.name}, occurs in {'all' if tally.events else 'none'} of {used}. "
            "A fit needs rows with the event and rows without: check the outcome and any filter "
            "on the data."
        )
    return None


def check_named_levels_exist(plan: Plan, tally: RowCounts, source: Source) -> None:
    """Refuse a level in a condition that no row has, for it is nearly always a misspelling."""
    for operand, text in sorted(tally.unmatched, key=lambda pair: pair[1].span.start)[:1]:
        batches = source.batches({name: plan.kinds[name] for name in columns_in(operand)})
        labels: set[str] = batches.fold(
            partial(_labels, operand), lambda a, b: a if len(a) > MAX_LEVELS else a | b
        )
        if labels:
            raise text.span.error(
                f"{unparse(operand)!r} has no level {unparse(text)}. "
                f"{did_you_mean(literal_label(text), sorted(labels), 'level')}"
            )


def _labels(node: Node, batch: Batch) -> set[str]:
    return set(Evaluator(batch).value(node).labels[:MAX_LEVELS])
