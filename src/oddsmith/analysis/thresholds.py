"""The values at which a model cuts a column."""

from collections.abc import Iterator, Mapping

from oddsmith.design.design import Design
from oddsmith.formula.functions import bin_edges
from oddsmith.formula.levels import literal_days
from oddsmith.formula.scales import ordinal_threshold
from oddsmith.formula.tree import Call, Name, Number, OperatorChain, Text, strip_parentheses, walk

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def column_thresholds(design: Design, name: str) -> Mapping[float, str]:
    """Each value at which a term cuts a column, with how it does so: `>= 5`."""
    return dict(sorted(_cuts(design, name)))


def _cuts(design: Design, name: str) -> Iterator[tuple[float, str]]:
    for node in (each for factor in design.factors for each in walk(factor.node)):
        if isinstance(node, Call) and node.function == "bins":
            if strip_parentheses(node.arguments[0]) == Name(name):
                yield from ((edge.value, edge.typed) for edge in bin_edges(node))
        elif isinstance(node, OperatorChain):
            for left, sign, right in node.links():
                # A scale is no number.
                if sign not in _MIRRORED or ordinal_threshold(left, sign, right):
                    continue
                left, right = strip_parentheses(left), strip_parentheses(right)
                if right == Name(name):
                    left, sign, right = right, _MIRRORED[sign], left
                if left == Name(name) and isinstance(right, Number):
                    yield right.value, f"{sign} {right.typed}"
                elif left == Name(name) and isinstance(right, Text):
                    yield literal_days(right), f"{sign} {right.value}"
