"""Thresholds on an ordered or labelled column, such as `school >= 3` or `pain > 'mild'`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import ge, gt, le, lt

from oddsmith.core.batch import number_label
from oddsmith.core.errors import did_you_mean, join_words
from oddsmith.formula.levels import level_key
from oddsmith.formula.tree import (
    Call,
    Name,
    Node,
    Number,
    OperatorChain,
    OrdinalScale,
    Parenthesized,
    Text,
    Unary,
    quoted_text,
    strip_parentheses,
    walk,
)

ORDERINGS = {"<": lt, "<=": le, ">": gt, ">=": ge}


def with_scales(node: Node, scales: Mapping[str, OrdinalScale]) -> Node:
    """The node with its scale on each of these columns, wherever it meets a threshold."""
    if not scales:
        return node
    match node:
        case Parenthesized(inner):
            return replace(node, inner=with_scales(inner, scales))
        case Unary(_, operand):
            return replace(node, operand=with_scales(operand, scales))
        case Call(_, arguments, _):
            return replace(node, arguments=tuple(with_scales(x, scales) for x in arguments))
        case OperatorChain(operands, operators):
            attach = _attached if ORDERINGS.keys() >= set(operators) else with_scales
            return replace(node, operands=tuple(attach(x, scales) for x in operands))
    return node


def _attached(operand: Node, scales: Mapping[str, OrdinalScale]) -> Node:
    if isinstance(column := strip_parentheses(operand), Name) and column.name in scales:
        return replace(column, scale=column.scale or scales[column.name])
    return with_scales(operand, scales)


def scales_in(nodes: Iterable[Node]) -> dict[str, OrdinalScale]:
    names = (each for node in nodes for each in walk(node) if isinstance(each, Name))
    return {each.name: each.scale for each in names if each.scale}


def ordinal_threshold(
    left: Node, operator: str, right: Node
) -> tuple[Name, dict[str, bool]] | None:
    """For a threshold on a scale: the column, and whether each level passes.

    A level is listed by its `level_key` and by its code, as new data may hold either.
    """
    left, right = strip_parentheses(left), strip_parentheses(right)
    for column, limit in ((left, right), (right, left)):
        if isinstance(column, Name) and column.scale and isinstance(limit, Number | Text):
            values, cut = _values_and_cut(column.name, column.scale, limit)
            pairs = [(x, cut) if column is left else (cut, x) for x in values]
            passes = [ORDERINGS[operator](*pair) for pair in pairs]
            levels = list(zip(column.scale.items(), passes, strict=True))
            by_code = {number_label(code): holds for (_, code), holds in levels if code is not None}
            return column, by_code | {level_key(label): holds for (label, _), holds in levels}
    return None


def _values_and_cut(
    name: str, scale: OrdinalScale, limit: Number | Text
) -> tuple[list[float], float]:
    """The levels and the threshold as numbers: codes for a code, ranks for a label."""
    if isinstance(limit, Text):
        keys = list(map(level_key, scale))
        if level_key(limit.value) not in keys:
            raise limit.span.error(
                f"The scale of {name!r} has no level {limit.value!r}. "
                f"{did_you_mean(limit.value, scale, 'level')}"
            )
        return list(range(len(keys))), keys.index(level_key(limit.value))
    codes = [code for code in scale.values() if code is not None]
    if len(codes) < len(scale):
        raise limit.span.error(
            f"The levels of {name!r} have an order but no codes. Give the threshold as one of "
            f"them, in quotes: {join_words(map(quoted_text, scale), last='or')}."
        )
    return codes, limit.value
