"""Which levels a binary outcome, or a condition among the terms, counts together."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Column, Kind, Mask, number_label
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.design.outcome import Outcome
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import level_key, literal_label
from oddsmith.formula.response_labels import is_no_answer, yes_or_no
from oddsmith.formula.tree import (
    Membership,
    Name,
    Node,
    OperatorChain,
    Text,
    children,
    columns_in,
    is_call,
    quoted_name,
    quoted_text,
    strip_parentheses,
    unparse,
    walk,
)

_MAX_LEVELS = 20  # More may be identifiers or free text, which a summary must not repeat.
_MAX_ANSWERS = 300  # A column with more labels is free text, and no list of answers.


class OutcomeLevel(NamedTuple):
    subject: Node  # A column that the outcome matches with values, bare or in C() or lower().
    label: str
    is_event: bool
    is_text: bool


def outcome_levels(
    outcome: Outcome, evaluator: Evaluator, events: Mask, used: Mask | None
) -> frozenset[OutcomeLevel]:
    """The levels that occur in a batch's rows with the event, and in those without."""
    found = set()
    for subject in _subjects(outcome.node):
        column = evaluator.value(subject)
        for is_event, rows in ((True, events), (False, ~events)):
            rows = rows if used is None else rows & used
            labels = _distinct(
                column, rows if column.missing_mask is None else rows & ~column.missing_mask
            )
            found |= {OutcomeLevel(subject, x, is_event, column.kind is Kind.TEXT) for x in labels}
    return frozenset(found)


def _subjects(expression: Node) -> Iterator[Node]:
    """The columns that the expression matches with values."""
    for node in walk(expression):
        if isinstance(node, Membership) or (
            isinstance(node, OperatorChain) and node.operators in (("==",), ("!=",))
        ):
            parts = [part for part in map(strip_parentheses, children(node)) if columns_in(part)]
            if len(parts) == 1 and (isinstance(parts[0], Name) or is_call(parts[0], "C", "lower")):
                yield parts[0]


def _distinct(column: Column, rows: Mask) -> Iterator[str]:
    """One comparison for each value, which for a few values is much faster than sorting."""
    for _ in range(_MAX_LEVELS + 1 if column.kind in (Kind.TEXT, Kind.NUMBER) else 0):
        if not rows.any():
            return
        value = column.values[np.argmax(rows)]
        yield column.labels[value] if column.kind is Kind.TEXT else number_label(value)
        rows = rows & (column.values != value)


def refuse_other_answers(outcome: Outcome, levels: frozenset[OutcomeLevel]) -> None:
    """Refuse an answer beside Yes and No, or a non-answer, that is pooled without being named."""
    named = _named_levels([outcome.node])
    for subject in _subjects(outcome.node):
        own = sorted((x for x in levels if x.subject == subject), key=lambda x: x[1:])
        yes_and_no = {yes_or_no(each.label) for each in own} >= {True, False}
        others = [
            each
            for each in own
            if level_key(each.label) not in named
            and (yes_or_no(each.label) is None if yes_and_no else is_no_answer(each.label))
            and any(x.is_event == each.is_event and x.label != each.label for x in own)
        ]
        if others and not is_call(subject, "C"):
            raise _other_answers(subject, others, own)


def _other_answers(
    subject: Node, others: list[OutcomeLevel], levels: list[OutcomeLevel]
) -> OddsmithError:
    name, labels = columns_in(subject)[0], list(dict.fromkeys(each.label for each in others))
    events = ", ".join(dict.fromkeys(quoted_text(x.label) for x in levels if x.is_event))
    return OddsmithError(
        f"The outcome {name!r} has {join_words(map(repr, labels))}, which would count as "
        f"{'an event' if others[0].is_event else 'a non-event'}. {_how_to_drop(name, labels)} "
        f"To count them, write the outcome as ({_as_category(subject)} in [{events}])."
    )


def pooled_non_answers(
    factors: Sequence[Node], evaluator: Evaluator, used: Mask | None
) -> frozenset[tuple[Node, str]]:
    """Each column and non-answer, such as Refused, that a condition would count as an answer."""
    found = set()
    for subject in {x for factor in factors for x in _subjects(factor) if not is_call(x, "C")}:
        column = evaluator.value(subject)
        if not 0 < len(column.labels) <= _MAX_ANSWERS:
            continue
        codes = column.values if used is None else column.values[used]
        for code, label in enumerate(column.labels):
            if is_no_answer(label) and (codes == code).any():
                found.add((subject, label))
    return frozenset(found)


def refuse_pooled_non_answers(factors: Sequence[Node], found: frozenset[tuple[Node, str]]) -> None:
    """Refuse a condition that counts Refused or the like as an answer, unless a term names it."""
    for subject in (x for factor in factors for x in _subjects(factor)):
        name = columns_in(subject)[0]
        named = _named_levels([factor for factor in factors if name in columns_in(factor)])
        labels = sorted(x for node, x in found if node == subject and level_key(x) not in named)
        if labels:
            raise OddsmithError(
                f"Column {name!r} has {join_words(map(repr, labels))}, which its condition would "
                f"count together with real answers. {_how_to_drop(name, labels)} To count them "
                f"so, write {_as_category(subject)} in the condition."
            )


def _named_levels(nodes: Sequence[Node]) -> set[str]:
    return {
        level_key(literal_label(x)) for node in nodes for x in walk(node) if isinstance(x, Text)
    }


def _how_to_drop(name: str, labels: list[str]) -> str:
    flags = " ".join(f"--missing {shlex.quote(f'{name}={label}')}" for label in labels)
    return f"To leave out those rows, give om.source(..., missing={ {name: labels}!r}) or {flags}."


def _as_category(subject: Node) -> str:
    inner = (
        quoted_name(subject.name) if isinstance(subject, Name) else unparse(subject, backticks=True)
    )
    return f"C({inner})"


def pooling_note(outcome: Outcome, levels: frozenset[OutcomeLevel]) -> tuple[str, ...]:
    """A sentence on the levels that make up the non-events, if there are several."""
    if len(columns_in(outcome.node)) > 1:
        return ()
    pooled = {
        level_key(each.label): each for each in sorted(levels, key=_order) if not each.is_event
    }
    if len(pooled) > _MAX_LEVELS:
        return (f"The non-events pool more than {_MAX_LEVELS} different values.",)
    shown = [repr(each.label) if each.is_text else each.label for each in pooled.values()]
    return (f"The non-events pool {join_words(shown, _MAX_LEVELS)}.",) if shown[1:] else ()


def _order(level: OutcomeLevel) -> tuple[float, str]:
    return 0 if level.is_text else float(level.label), level.label
