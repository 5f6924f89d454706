"""A formula's right side to its terms, as R expands them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oddsmith.core.errors import OddsmithError
from oddsmith.formula.tree import (
    COMPARISONS,
    Call,
    Dot,
    Membership,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    Unary,
    is_condition,
    strip_parentheses,
    unparse,
)

MAX_TERMS = 10_000

_Term = frozenset[int]  # Positions among the factors; the empty term is the intercept.
_Terms = dict[_Term, None]  # A set that keeps its order.
_INTERCEPT: _Term = frozenset()


@dataclass(frozen=True)
class Terms:
    """Each term is a product of factors. Main effects come first, then two-way terms, and so on."""

    factors: tuple[Node, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    removed: tuple[Node, ...] = ()  # Factors that were only taken away. They must still exist.


def expand_terms(right: Node, others: Callable[[], Iterable[str]]) -> Terms:
    """`others` gives the columns that '.' stands for."""
    expander = _Expander(others)
    found = expander.added({_INTERCEPT: None}, right)
    terms = sorted((sorted(term) for term in found if term), key=len)
    used = {old: new for new, old in enumerate(sorted({each for term in terms for each in term}))}
    return Terms(
        tuple(node for node, at in expander.positions.items() if at in used),
        tuple(tuple(used[each] for each in term) for term in terms),
        _INTERCEPT in found,
        tuple(node for node, at in expander.positions.items() if at not in used),
    )


class _Expander:
    def __init__(self, others: Callable[[], Iterable[str]]) -> None:
        self._others = others
        self.positions: dict[Node, int] = {}

    def added(self, terms: _Terms, node: Node, sign: str = "+") -> _Terms:
        """`terms` with those of `node` put in or taken out."""
        match node:
            case OperatorChain(operands, operators) if operators[0] in "+-" and sign == "+":
                for operator, operand in zip(("+", *operators), operands, strict=True):
                    self.added(terms, operand, operator)
            case Number(0 | 1 | -1 as value, _):
                if (value == 1) == (sign == "+"):
                    terms[_INTERCEPT] = None
                else:
                    terms.pop(_INTERCEPT, None)
            case Unary("-", operand):
                self.added(terms, operand, "-" if sign == "+" else "+")
            case _ if sign == "+":
                terms.update(self._terms(node))
                _check_size(len(terms), node)
            case _:
                for term in self._terms(node):
                    terms.pop(term, None)
        return terms

    def _terms(self, node: Node) -> _Terms:
        match node:
            case Name() | Call():
                return self._factor(node)
            case Parenthesized() if is_condition(strip_parentheses(node)):
                return self._factor(strip_parentheses(node))
            case Parenthesized(inner):
                return self.added({}, inner)
            case Dot():
                names = [Name(name, span=node.span) for name in self._others()]
                _check_size(len(names), node)
                return {term: None for name in names for term in self._factor(name)}
            case OperatorChain(operands, operators) if set(operators) <= {"*", ":"}:
                terms = self._terms(operands[0])
                for operator, operand in zip(operators, operands[1:], strict=True):
                    right = self._terms(operand)
                    both = _products(terms, right, node)
                    terms = both if operator == ":" else terms | right | both
                return terms
            case OperatorChain(
                (Parenthesized() | Dot() as base, Number(int(order), _)), ("^",)
            ) if order >= 1:
                terms = single = self._terms(base)
                if len(single) > 1:
                    for _ in range(min(order, len(single)) - 1):
                        terms = terms | _products(terms, single, node)
                    return terms
        raise _not_a_term(node)

    def _factor(self, node: Node) -> _Terms:
        return {frozenset([self.positions.setdefault(node, len(self.positions))]): None}


def _products(left: _Terms, right: _Terms, node: Node) -> _Terms:
    products: _Terms = {}
    for first in left:
        products.update((first | second, None) for second in right)
        _check_size(len(products), node)
    return products


def _check_size(terms: int, node: Node) -> None:
    if terms > MAX_TERMS:
        raise node.span.error(
            f"The formula expands to more than {MAX_TERMS:,} terms, which is the limit. "
            "Name fewer columns, or write only the interactions that you need, with ':'."
        )


def _not_a_term(node: Node) -> OddsmithError:
    if is_condition(node):
        condition = unparse(_intended_condition(node), backticks=True)
        return node.span.error(f"A condition goes in parentheses: write ({condition}).")
    if isinstance(node, OperatorChain | Unary):
        return node.span.error(
            f"Arithmetic in a term goes inside I(): write I({unparse(node, backticks=True)})."
        )
    if isinstance(node, Number):
        return node.span.error(
            "A number is not a term. For arithmetic use I(), as in I(2 * x); "
            f"for a column of this name write `{node.typed}`."
        )
    return node.span.error("This is not a term. A column's name goes in `backticks`, not quotes.")


def _intended_condition(node: Node) -> Node:
    """In `sex + age >= 65 + bmi`, which parses as one comparison, the user means `age >= 65`."""

    def nearest(side: Node, end: int) -> Node:
        while isinstance(side, OperatorChain) and side.operators[0] in "+*:":
            side = side.operands[end]
        return side

    match node:
        case OperatorChain((left, right, *_), (operator, *_)) if operator in COMPARISONS:
            return OperatorChain((nearest(left, -1), nearest(right, 0)), (operator,))
        case Membership(operand, items, negated):
            return Membership(nearest(operand, -1), items, negated)
        case OperatorChain(operands, operators):
            parts = (_intended_condition(each) for each in operands)
            return OperatorChain(tuple(parts), operators)
    return node
