"""The values at which a model cuts a column."""

from collections.abc import Iterator, Mapping

from oddsmith.design.design import Design
from oddsmith.formula.functions import bin_edges
from oddsmith.formula.levels import literal_days
from oddsmith.formula.scales import threshold
from oddsmith.formula.tree import Call, Chain, Name, Number, Text, bare, walk

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def thresholds(design: Design, name: str) -> Mapping[float, str]:
    """Each value at which a term cuts a column, with how it does so: `>= 5`."""
    return dict(sorted(_cuts(design, name)))


def _cuts(design: Design, name: str) -> Iterator[tuple[float, str]]:
    for node in (each for factor in design.factors for each in walk(factor.node)):
        if isinstance(node, Call) and node.function == "bins":
            if bare(node.arguments[0]) == Name(name):
                yield from ((edge.value, edge.typed) for edge in bin_edges(node))
        elif isinstance(node, Chain):
            for left, sign, right in node.links():
                if sign not in _MIRRORED or threshold(left, sign, right):  # A scale is no number.
                    continue
                left, right = bare(left), bare(right)
                if right == Name(name):
                    left, sign, right = right, _MIRRORED[sign], left
                if left == Name(name) and isinstance(right, Number):
                    yield right.value, f"{sign} {right.typed}"
                elif left == Name(name) and isinstance(right, Text):
                    yield literal_days(right), f"{sign} {right.value}"
