"""From a survey of the rows to the design: the checks on the data, then levels and knots."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from oddsmith.core.batch import Batch, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words, pluralize
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design, Factor, Role, factor_name
from oddsmith.design.learning.column_stats import MAX_LEVELS, ColumnStats, LevelCounts
from oddsmith.design.learning.splines import place_knots
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.design.outcome import as_label
from oddsmith.design.outcome_levels import refuse_other_answers
from oddsmith.design.plan import Plan, all_numbers
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.functions import MISSING_LEVEL, bin_labels, group_labels
from oddsmith.formula.levels import case_mismatch_error, level_key, literal_label
from oddsmith.formula.tree import (
    Call,
    Name,
    Node,
    columns_in,
    is_call,
    quoted_name,
    strip_parentheses,
    unparse,
)
from oddsmith.formula.type_check import kind_of
from oddsmith.io.source import Source

_MIN_IDENTIFIERS = 15


def learn_design(
    plan: Plan,
    found: ColumnStats,
    rows: Stream[Rows],
    reference: Mapping[str, object],
    resample: bool,
) -> Design:
    _check_outcome(plan, found.tally)
    factors = []
    for at, (node, counts) in enumerate(zip(plan.terms.factors, found.level_counts, strict=True)):
        mean = found.sums[at] / found.tally.weight
        if mean and not 1e-140 < abs(mean) < 1e140:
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
            factors.append(_category(node, plan, counts, reference, resample))
        else:
            n, events = zip(*(counts.get(level, (0, 0)) for level in "01"), strict=True)
            role = Role.CONDITION if kind is Kind.FLAG else Role.ZERO_ONE
            factors.append(Factor(node, role, mean=mean, n=n, events=events))
    categories = [
        name
        for each in factors
        if each.role is Role.CATEGORY
        for name in _reference_names(each.node)
    ]
    for name in reference.keys() - categories:
        raise OddsmithError(
            f"reference= names {name!r}, which is no category of this model. "
            f"{did_you_mean(str(name), dict.fromkeys(categories), 'category term')} "
            "To make a category of numbers, write C(x)."
        )
    return Design(plan, tuple(factors), found.tally.n / found.tally.weight)


def dropped_phrase(tally: RowCounts) -> str:
    """`3 rows with missing values (age: 2, bmi: 1)`."""
    by_column = join_words((f"{name}: {rows:,}" for name, rows in tally.gaps.most_common()), 12)
    return f"{pluralize(tally.dropped, 'row')} with missing values ({by_column})"


def _check_outcome(plan: Plan, tally: RowCounts) -> None:
    assert plan.outcome is not None
    dropped = f", after dropping {dropped_phrase(tally)}" if tally.dropped else ""
    if not tally.n:
        remedy = "Leave out the columns that are mostly empty." if dropped else "Check the data."
        raise OddsmithError(f"There are no rows to fit{dropped}. {remedy}")
    refuse_other_answers(plan.outcome, tally.outcome_levels)
    if tally.events in (0, tally.n):
        raise OddsmithError(
            f"The event, {plan.outcome.name}, occurs in {'all' if tally.events else 'none'} of "
            f"the {pluralize(tally.n, 'row')} used{dropped}. A fit needs rows with the event and "
            "rows without: check the outcome and any filter on the data."
        )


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


def _reference_names(node: Node) -> list[str]:
    """The names by which `reference=` may mean a category."""
    return [factor_name(node), *(columns_in(node) if is_call(node, "lower") else ())]


def _category(
    node: Node, plan: Plan, counts: LevelCounts, reference: Mapping[str, object], resample: bool
) -> Factor:
    assert counts is not None
    spellings: dict[str, list[str]] = {}
    for label in _sorted_levels(node, plan, list(counts)):
        spellings.setdefault(level_key(label), []).append(label)
    groups = list(spellings.values())
    n, events = (tuple(sum(counts[x][at] for x in group) for group in groups) for at in (0, 1))
    # Of yes, Yes and YES, the greatest is the plainest.
    levels = tuple(max(group) for group in groups)
    if isinstance(node, Name) and not resample:
        _check_bare_text(node.name, levels, sum(n))
    factor = Factor(node, Role.CATEGORY, levels, n=n, events=events)
    for name in reference.keys() & _reference_names(node):
        label = as_label(reference[name])
        if (at := int(factor.level_indices([label])[0])) >= 0:
            return replace(factor, reference=at)
        if not resample:
            raise OddsmithError(
                f"reference=: {name!r} has no level {label!r} in the rows used. "
                f"{did_you_mean(label, levels, 'level')}"
            )
    return factor


def _sorted_levels(node: Node, plan: Plan, labels: list[str]) -> list[str]:
    """By declared order, else by number, else by code point."""
    declared = {label: at for at, label in reversed(list(enumerate(_declared_order(node, plan))))}
    if all(label in declared for label in labels):
        return sorted(labels, key=declared.__getitem__)
    if all_numbers(labels):
        return sorted(labels, key=lambda label: (float(label), label))
    if {level_key(label) for label in labels} <= {"yes", "no"}:
        return sorted(labels, key=level_key)
    return sorted(labels)


def _declared_order(node: Node, plan: Plan) -> tuple[str, ...]:
    if isinstance(node, Name):
        return plan.fields[node.name].order or ()
    if not isinstance(node, Call):
        return ()
    if node.function == "bins":
        return bin_labels(node)
    if node.function == "groups":
        return (*group_labels(node)[0].values(), MISSING_LEVEL)
    inner = _declared_order(strip_parentheses(node.arguments[0]), plan)
    return tuple(label.lower() for label in inner) if node.function == "lower" else inner


def _check_bare_text(name: str, levels: tuple[str, ...], n: float) -> None:
    if len(levels) >= _MIN_IDENTIFIERS and len(levels) > n / 2:
        raise OddsmithError(
            f"Column {name!r} has {len(levels):,} different values in {pluralize(n, 'row')}, "
            "such as "
            f"{levels[0]!r}, so it looks like an identifier. Leave it out (with '.', write "
            f". - {quoted_name(name)}), or write C({quoted_name(name)}) if it is a category."
        )
    seen: dict[str, str] = {}
    for level in levels:
        spaced = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
        plain = "".join(filter(str.isprintable, spaced)).rstrip(".")
        if (other := seen.setdefault(plain, level)) == level:
            continue
        if other.casefold() == level.casefold():
            raise case_mismatch_error(name, quoted_name(name), (other, level))
        raise OddsmithError(
            f"Column {name!r}: {other!r} and {level!r} differ only in how they were typed. "
            f"Correct one of them, or write C({quoted_name(name)}) if they are two levels."
        )
