"""Which rows have the event."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite

import numpy as np

from oddsmith.core.batch import BOOLEAN_WORDS, Batch, Column, Kind, Mask, number_label
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.formula.levels import as_levels, literal_label, lookup_by_code
from oddsmith.formula.tree import (
    Boolean,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    Text,
    children,
    is_condition,
    quoted_name,
    strip_parentheses,
    unparse,
    walk,
)
from oddsmith.formula.type_check import factor_kind
from oddsmith.io.text.notation import MISSING_MARKERS
from oddsmith.io.text.parse_errors import option_hint

_NATURAL = {**BOOLEAN_WORDS, "1": True, "0": False}


@dataclass(frozen=True)
class Outcome:
    """`node` is a condition, a column with a natural event, or with trials a number of events."""

    node: Node
    name: str  # The event as people read it: `low = 1`, `species == 'virginica'`.


def resolve_outcome(
    node: Node, event: object, kinds: Mapping[str, Kind], trials: str | None
) -> Outcome:
    node = strip_parentheses(node)
    kind = factor_kind(node, kinds)
    if trials is not None:
        if event is not None or kind is not Kind.NUMBER:
            raise node.span.error(
                "With trials=, the outcome is a number of events, and event= has no meaning. "
                "If each row is one outcome seen many times, use counts= instead."
            )
        return Outcome(node, f"{unparse(node)} out of {trials}")
    if event is not None:
        subject = Parenthesized(node) if is_condition(node) else node
        node = OperatorChain((subject, _event_literal(event, kind, unparse(node))), ("==",))
    if is_condition(node):
        return Outcome(node, unparse(node))
    natural = {Kind.NUMBER: "1", Kind.FLAG: "true", Kind.TEXT: "yes"}[kind]
    return Outcome(node, f"{unparse(node)} = {natural}")


def _event_literal(event: object, kind: Kind, name: str) -> Node:
    label = as_label(event)
    if kind is Kind.TEXT:
        return Text(label)
    if label.lower() in BOOLEAN_WORDS:
        return Boolean(BOOLEAN_WORDS[label.lower()])
    try:
        if isfinite(number := float(label)):
            return Number(number, number_label(number))
    except ValueError:
        pass
    raise OddsmithError(
        f"event={event!r} cannot occur in {name!r}, which is a {kind} column. Give one of its "
        "values."
    )


def as_label(value: object) -> str:
    """The level that a value given in Python stands for."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return number_label(value) if isinstance(value, int | float | np.number) else str(value)


def default_events(outcome: Outcome, column: Column) -> Mask:
    """Where a column of 0/1, true/false or yes/no has its event."""
    values, gaps = column.values, column.missing_mask
    if column.kind is Kind.FLAG:
        return values
    if column.kind is Kind.NUMBER:
        events, others = values == 1, values == 0
    else:
        truths = [_NATURAL.get(label.lower()) for label in column.labels]
        events = lookup_by_code([truth is True for truth in truths], False, values)
        others = lookup_by_code([truth is False for truth in truths], False, values)
    if not (events | others if gaps is None else events | others | gaps).all():
        raise _no_natural_event(outcome, column)
    return np.asarray(events)


def reject_missing_markers(outcome: Outcome, batch: Batch) -> None:
    """In other text `N/A` is a level, but as an outcome it would count against the event."""
    parts = [outcome.node, *(children(outcome.node) if is_condition(outcome.node) else ())]
    named = {literal_label(each) for each in walk(outcome.node) if isinstance(each, Text)}
    for name in (part.name for part in map(strip_parentheses, parts) if isinstance(part, Name)):
        column = batch.columns[name]
        for code, label in enumerate(column.labels):
            if (
                label.lower() in MISSING_MARKERS
                and label not in named
                and (at := column.values == code).any()
            ):
                raise OddsmithError(
                    f"The outcome {name!r} is {label!r} in {batch.row_label(int(at.argmax()))}. If "
                    "that "
                    f"is no answer, make it missing with {option_hint('missing', label)}. "
                    "If it is one, "
                    f"write the event as (C({quoted_name(name)}) == ...)."
                )


def _no_natural_event(outcome: Outcome, column: Column) -> OddsmithError:
    levels = as_levels(column)
    codes, counts = np.unique(levels.values[levels.values >= 0], return_counts=True)
    is_text = column.kind is Kind.TEXT
    shown = [repr(levels.labels[code]) if is_text else levels.labels[code] for code in codes]
    # The event is usually the rarer of the two main values.
    likely = shown[np.argsort(counts, kind="stable")[-2:][0]]
    name = unparse(outcome.node, backticks=True)
    totals = " If it counts events, name the totals with trials=." * (
        len(shown) > 2 and not is_text
    )
    return OddsmithError(
        f"The outcome {unparse(outcome.node)!r} has the values "
        f"{join_words(sorted(shown) if is_text else shown, 10)}, so its event is not obvious. Name "
        "it, "
        f"as in event={likely} (--event on the command line), or write a condition: "
        f"({name} == {likely}) ~ ...{totals}"
    )
