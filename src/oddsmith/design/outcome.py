"""The outcome: what the left side of a formula means, and how its values are encoded."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.batch import (
    BOOLEAN_WORDS,
    Array,
    Batch,
    Column,
    Floats,
    Kind,
    Mask,
    number_label,
)
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.design.special import SpecialColumns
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
from oddsmith.io.text.notation import MISSING_MARKERS
from oddsmith.io.text.parse_errors import option_hint

_NATURAL = {**BOOLEAN_WORDS, "1": True, "0": False}


class Response(NamedTuple):
    """A batch's outcome, as `Rows` holds it."""

    values: Array  # Events; or with `labels`, each row's position among them.
    labels: tuple[str, ...] | None
    totals: Floats | None  # Observations in each row; None for one each.
    log_coefficients: Floats | None = None  # Binomial, where rows hold several trials.


@dataclass(frozen=True)
class Outcome:
    """The left side of a formula. Each family names the subclass that it reads it with."""

    node: Node
    name: str  # As people read it: `low = 1`, `species == 'virginica'`, `species`.

    @classmethod
    def resolve(
        cls, node: Node, kind: Kind, special: SpecialColumns, event: object, order: object
    ) -> Self:
        """A binary outcome: a condition, a 0/1 column, or with trials a number of events."""
        if order is not None:
            raise OddsmithError(
                "order= lists the levels of a many-level outcome, and this model is binary. "
                "Add family='ordinal', or leave order= out."
            )
        if special.trials is not None:
            if event is not None or kind is not Kind.NUMBER:
                raise node.span.error(
                    "With trials=, the outcome is a number of events, and event= has no meaning. "
                    "If each row is one outcome seen many times, use counts= instead."
                )
            return cls(node, f"{unparse(node)} out of {special.trials}")
        if event is not None:
            subject = Parenthesized(node) if is_condition(node) else node
            node = OperatorChain((subject, _event_literal(event, kind, unparse(node))), ("==",))
        if is_condition(node):
            return cls(node, unparse(node))
        natural = {Kind.NUMBER: "1", Kind.BOOLEAN: "true", Kind.TEXT: "yes"}[kind]
        return cls(node, f"{unparse(node)} = {natural}")

    def encode(self, column: Column, counts: Floats | None) -> Response:
        """The outcome's values, where each row is one outcome seen `counts` times."""
        events = _default_events(self, column)
        return Response(events if counts is None else events * counts, None, counts)

    def as_level_advice(self, name: str) -> str:
        """How to say that a column's label is a level, though it looks like a missing value."""
        return f"write the event as (C({quoted_name(name)}) == ...)"


@dataclass(frozen=True)
class NominalOutcome(Outcome):
    """An outcome with any number of levels."""

    order: tuple[str, ...] | None = None  # The levels, where the user listed them.

    @classmethod
    def resolve(
        cls, node: Node, kind: Kind, special: SpecialColumns, event: object, order: object
    ) -> Self:
        if event is not None:
            raise OddsmithError(
                "event= makes the outcome binary, but this family models every level. Leave out "
                "event=, or leave out family=."
            )
        if special.trials is not None:
            raise OddsmithError(
                "trials= is for a binary outcome. Give each level its own row, and name the "
                "column of their frequencies with counts=."
            )
        if order is None:
            return cls(node, unparse(node))
        if isinstance(order, str | Set | Mapping) or not isinstance(order, Iterable):
            raise OddsmithError(
                "order= takes a list of the outcome's levels from lowest to highest, such as "
                f"['none', 'mild', 'severe'], not {order!r}."
            )
        return cls(node, unparse(node), tuple(map(as_label, order)))

    def encode(self, column: Column, counts: Floats | None) -> Response:
        levels = as_levels(column)
        return Response(levels.values, levels.labels, counts)

    def as_level_advice(self, name: str) -> str:
        return f"write the outcome as C({quoted_name(name)})"


@dataclass(frozen=True)
class OrdinalOutcome(NominalOutcome):
    """An outcome whose levels must have an order."""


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


def _default_events(outcome: Outcome, column: Column) -> Mask:
    """Where a column of 0/1, true/false or yes/no has its event."""
    values, missing = column.values, column.missing_mask
    if column.kind is Kind.BOOLEAN:
        return values
    if column.kind is Kind.NUMBER:
        events, others = values == 1, values == 0
    else:
        truths = [_NATURAL.get(label.lower()) for label in column.labels]
        events = lookup_by_code([truth is True for truth in truths], False, values)
        others = lookup_by_code([truth is False for truth in truths], False, values)
    if not (events | others if missing is None else events | others | missing).all():
        raise _no_natural_event(outcome, column)
    return np.asarray(events)


def reject_missing_markers(outcome: Outcome, batch: Batch) -> None:
    """In a predictor `N/A` is a level, but in the outcome it would pass for a real answer."""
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
                    f"that is no answer, make it missing with {option_hint('missing', label)}. "
                    f"If it is one, {outcome.as_level_advice(name)}."
                )


def _no_natural_event(outcome: Outcome, column: Column) -> OddsmithError:
    levels = as_levels(column)
    codes, counts = np.unique(levels.values[levels.values >= 0], return_counts=True)
    is_text = column.kind is Kind.TEXT
    shown = [repr(levels.labels[code]) if is_text else levels.labels[code] for code in codes]
    # The event is usually the rarer of the two main values.
    likely = shown[np.argsort(counts, kind="stable")[-2:][0]]
    message = (
        f"The outcome {unparse(outcome.node)!r} has the values "
        f"{join_words(sorted(shown) if is_text else shown, 10)}, so its event is not obvious. "
        f"Name it, as in event={likely} (--event on the command line), or write a condition: "
        f"({unparse(outcome.node, backticks=True)} == {likely}) ~ ..."
    )
    if len(shown) > 2:
        message += (
            " To model every level, give family='multinomial', or family='ordinal' if the levels "
            "have an order."
        )
        if not is_text:
            message += " If it counts events, name the totals with trials=."
    return OddsmithError(message)
