"""Which factors and terms must be read together, because they share a column or interact."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from oddsmith.core.batch import Kind
from oddsmith.design.design import Design, Role
from oddsmith.formula.tree import Call, Name, Node, columns_in, is_call, strip_parentheses, unparse


@dataclass(frozen=True)
class ContinuousEffect:
    """A variable with no single odds ratio: a spline, or a number that enters several terms.

    `node` is a column, or the expression under a spline of several columns. `factors` are those
    that depend on it alone, continuous ones first.
    """

    node: Node
    factors: tuple[int, ...]

    @property
    def name(self) -> str:
        return unparse(self.node)


def continuous_effects(design: Design, ignored: Collection[int] = ()) -> list[ContinuousEffect]:
    found = []
    for column, members in by_sole_column(design, ignored).items():
        first = design.factors[members[0]]
        numeric = design.plan.kinds[column] in (Kind.NUMBER, Kind.DATE)
        if numeric and not first.discrete and (len(members) > 1 or first.role is Role.SPLINE):
            found.append(ContinuousEffect(Name(column), members))
    taken = {at for curve in found for at in curve.factors}
    for at, factor in enumerate(design.factors):
        if factor.role is Role.SPLINE and at not in taken:
            found.append(ContinuousEffect(function_argument(factor.node), (at,)))
    return found


def by_sole_column(design: Design, ignored: Collection[int] = ()) -> dict[str, tuple[int, ...]]:
    """For each column, the factors that read its values and no other's, continuous ones first."""
    members = defaultdict(list)
    for at, factor in sorted(enumerate(design.factors), key=lambda pair: pair[1].discrete):
        columns = columns_in(factor.node)
        if len(columns) == 1 and at not in ignored and not is_call(factor.node, "missing"):
            members[columns[0]].append(at)
    return {column: tuple(each) for column, each in members.items()}


def function_argument(node: Node) -> Node:
    """The expression whose values a factor holds: `x` for `spline(x, 4)` and `I(x)`."""
    while isinstance(node, Call) and node.function in ("spline", "I"):
        node = strip_parentheses(node.arguments[0])
    return node


def interacting_factors(design: Design, factors: Iterable[int]) -> tuple[int, ...]:
    """The other factors that interact with any of these."""
    own = set(factors)
    shared = (term.factors for term in design.interactions if own & set(term.factors))
    return tuple(dict.fromkeys(at for each in shared for at in each if at not in own))
