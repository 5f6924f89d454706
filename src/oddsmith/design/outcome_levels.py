"""Which of an outcome's levels are counted together, as events or as non-events."""

from collections.abc import Iterator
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


def _subjects(outcome: Node) -> Iterator[Node]:
    for node in walk(outcome):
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
    named = {level_key(literal_label(x)) for x in walk(outcome.node) if isinstance(x, Text)}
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
    import shlex

    name, labels = columns_in(subject)[0], list(dict.fromkeys(each.label for each in others))
    flags = " ".join(f"--missing {shlex.quote(f'{name}={label}')}" for label in labels)
    events = ", ".join(dict.fromkeys(quoted_text(x.label) for x in levels if x.is_event))
    inner = quoted_name(name) if isinstance(subject, Name) else unparse(subject, backticks=True)
    return OddsmithError(
        f"The outcome {name!r} has {join_words(map(repr, labels))}, which would count as "
        f"{'an event' if others[0].is_event else 'a non-event'}. To leave out those rows, give "
        f"om.source(..., missing={ {name: labels}!r}) or {flags}. To count them, write the "
        f"outcome as (C({inner}) in [{events}])."
    )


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
