"""The kind of value that each node gives, checked before any row is read."""

from collections.abc import Iterator, Mapping
from enum import IntEnum, auto

from oddsmith.core.batch import Kind
from oddsmith.formula.functions import MATH_FUNCTIONS, check_call
from oddsmith.formula.levels import literal_days
from oddsmith.formula.ordered_scales import ordinal_threshold
from oddsmith.formula.tree import (
    COMPARISONS,
    Boolean,
    Call,
    Membership,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    Text,
    Unary,
    children,
    columns_in,
    is_call,
    strip_parentheses,
    unparse,
)

_NUMERIC = (Kind.NUMBER, Kind.BOOLEAN)


def factor_kind(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    """The kind of a whole factor or outcome, which must read a column and cannot be a date."""
    if isinstance(node, Call) and node.function == "spline":
        check_call(node)
        node = node.arguments[0]
        _need_number(node, kinds)
    kind = kind_of(node, kinds)
    if kind is Kind.DATE:
        _need_number(node, kinds)
    if not columns_in(node):
        raise node.span.error(
            "This names no column. A column's name goes in `backticks`, not quotes."
        )
    return kind


def kind_of(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    match node:
        case Name():
            return kinds[node.name]
        case Number():
            return Kind.NUMBER
        case Boolean():
            return Kind.BOOLEAN
        case Text():
            return Kind.TEXT
        case Parenthesized(inner):
            return kind_of(inner, kinds)
        case Call():
            return _call_kind(node, kinds)
        case Membership(operand, items, _):
            if not items or not all(isinstance(item, Number | Text | Boolean) for item in items):
                raise node.span.error("List numbers, or text in quotes: x in ['a', 'b'].")
            for item in items:
                _check_comparison(operand, "==", item, kinds)
            return Kind.BOOLEAN
        case OperatorChain(_, operators) if operators[0] in COMPARISONS:
            for left, operator, right in node.links():
                _check_comparison(left, operator, right, kinds)
            return Kind.BOOLEAN
        case OperatorChain(_, ("and" | "or", *_)) | Unary("not", _):
            for operand in children(node):
                _need_condition(operand, kinds)
            return Kind.BOOLEAN
        case OperatorChain(_, (":", *_)):
            raise node.span.error("':' joins terms, and cannot stand here. To multiply, write '*'.")
        case OperatorChain() | Unary():
            for operand in children(node):
                _need_number(operand, kinds)
            return Kind.NUMBER
    raise node.span.error("A column, a number or a condition is needed here.")


def _call_kind(call: Call, kinds: Mapping[str, Kind]) -> Kind:
    check_call(call)
    function, argument = call.function, call.arguments[0]
    if function == "spline":
        raise call.span.error("A spline must be a term of its own, or part of an interaction.")
    if function in MATH_FUNCTIONS or function in ("bins", "quantiles"):
        _need_number(argument, kinds)
        if function in MATH_FUNCTIONS:
            return Kind.NUMBER
    if not columns_in(argument) and (
        function != "I" or isinstance(strip_parentheses(argument), Text)
    ):
        raise argument.span.error(f"{function}() takes a column, with no quotes round its name.")
    kind = kind_of(argument, kinds)
    needed = {"year": Kind.DATE, "days": Kind.DATE, "lower": Kind.TEXT}.get(function, kind)
    if kind is not needed:
        raise argument.span.error(
            f"{function}() takes a {needed} column, but {unparse(argument)} is a {kind} column."
        )
    results = {"I": kind, "missing": Kind.BOOLEAN, "year": Kind.NUMBER, "days": Kind.NUMBER}
    return results.get(function, Kind.TEXT)


def _need_number(node: Node, kinds: Mapping[str, Kind]) -> None:
    if (kind := kind_of(node, kinds)) in _NUMERIC:
        return
    name = unparse(node, backticks=True)
    if kind is Kind.DATE:
        raise node.span.error(
            f"{name} is a date, which cannot be used as a number. Write year({name}) or "
            f"days({name}), or a condition such as ({name} >= '2024-01-01')."
        )
    raise node.span.error(f"A number is needed here, but {name} is text.")


def _need_condition(node: Node, kinds: Mapping[str, Kind]) -> None:
    kind, name = kind_of(node, kinds), unparse(node, backticks=True)
    if kind is not Kind.BOOLEAN:
        example = f"{name} == 'yes'" if kind is Kind.TEXT else f"{name} == 1"
        remedy = f"Compare it, as in {example}" if columns_in(node) else "Write x in ['a', 'b']"
        raise node.span.error(f"'and', 'or' and 'not' take conditions, and this is none. {remedy}.")


def _check_comparison(left: Node, operator: str, right: Node, kinds: Mapping[str, Kind]) -> None:
    if ordinal_threshold(left, operator, right):
        return
    if not columns_in(left):
        left, right = right, left
    first, second, literal = kind_of(left, kinds), kind_of(right, kinds), strip_parentheses(right)
    if first in _NUMERIC and second in _NUMERIC:
        return
    name = unparse(left, backticks=True)
    if first is Kind.DATE and isinstance(literal, Text):
        literal_days(literal)
    elif first is Kind.TEXT and not columns_in(left):
        raise left.span.error(
            "This compares no column. A column's name goes in `backticks`, not quotes."
        )
    elif first is Kind.TEXT and (second is Kind.TEXT or isinstance(literal, Number | Boolean)):
        if operator not in ("==", "!="):
            raise left.span.error(
                f"{name} is text, which '{operator}' cannot order. "
                f"List the levels that you mean: {name} in ['a', 'b']."
            )
    elif first is not second:
        remedy = {
            Kind.DATE: "Write a date in quotes, '2024-01-31', or use year().",
            Kind.TEXT: "Write text in quotes.",
        }.get(first, "Write a number without quotes.")
        raise right.span.error(f"{name} is a {first} column, but this is {second}. {remedy}")


class ColumnUse(IntEnum):
    """What the place of a column in a formula asks of its kind."""

    AS_IT_IS = auto()
    NUMBER = auto()
    TEXT = auto()
    ANY = auto()


def column_uses(
    node: Node, use: ColumnUse = ColumnUse.AS_IT_IS
) -> Iterator[tuple[Name, ColumnUse]]:
    """Each mention of a column, with what is asked of it there."""
    if isinstance(node, Name):
        yield node, ColumnUse.TEXT if node.scale else use
        return
    parts = children(node)
    if is_call(node, "C", "groups", "missing"):
        use = ColumnUse.ANY
    elif is_call(node, "lower"):
        use = ColumnUse.TEXT
    elif isinstance(node, Membership) or (
        isinstance(node, OperatorChain) and node.operators[0] in ("==", "!=")
    ):
        use = (
            ColumnUse.TEXT
            if any(isinstance(strip_parentheses(part), Text) for part in parts)
            else ColumnUse.AS_IT_IS
        )
    elif not isinstance(node, Parenthesized):
        use = ColumnUse.NUMBER
    for part in parts:
        yield from column_uses(part, use)
