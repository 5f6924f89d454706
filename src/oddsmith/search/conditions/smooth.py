"""Whether a straight line or a spline in a number would fit clearly better than thresholds."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.block import Block
from oddsmith.design.quantiles import Distribution
from oddsmith.design.splines import spline_columns
from oddsmith.formula.functions import FEWEST_KNOTS
from oddsmith.formula.tree import written
from oddsmith.model.searched import Family
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.choosing import Chooser, highest
from oddsmith.search.conditions.maximal import PLACE_OPTIMISM, search_p
from oddsmith.search.conditions.scan import standardised
from oddsmith.search.conditions.splits import Chosen
from oddsmith.solvers.basis import find_basis
from oddsmith.sources.stream import Stream

_CLEARLY = 6.0  # In AIC, where a threshold's place costs as much as three coefficients.
_KNOTS = (0.05, 0.35, 0.65, 0.95)


def better_curves(
    chooser: Chooser, chosen: Chosen, loglik: float, inflation: float
) -> Iterator[str]:
    """A sentence for each number in which a smooth term beats the thresholds that were found."""
    for column, candidate in enumerate(chooser.candidates):
        own = [split for split in chosen if split.column == column]
        if len(candidate.values) < 3 or not any(split.cut for split in own):
            continue
        ground = chooser.grounds.under(tuple(x for x in chosen if x not in own), chosen)
        cost = sum(1 + PLACE_OPTIMISM * bool(split.cut) for split in own)
        gains = {}
        for shape, columns in _shapes(candidate):
            width = len(chooser.grounds.start) + len(chosen) - len(own) + len(columns)
            height = _height(ground.with_columns(column, columns), chooser.grounds.start, width)
            gains[shape] = 2 * (height - loglik) / inflation + 2 * (cost - len(columns))
        name = written(candidate.node, backticks=True)
        # A line is the plainer advice, unless the spline is clearly better still.
        line, spline = gains["line"], gains.get("spline", -np.inf)
        shape = (
            "line"
            if line >= max(_CLEARLY, spline - _CLEARLY)
            else max(gains, key=gains.__getitem__)
        )
        if gains[shape] >= _CLEARLY:
            what, term = (
                ("straight line", f"I({name})") if shape == "line" else (shape, f"spline({name})")
            )
            yield (
                f"A {what} in {candidate.name} fits clearly better than thresholds (AIC lower by "
                f"{gains[shape]:,.1f}): the risk changes gradually. Consider {term} in its place."
            )


def missed_lines(chooser: Chooser, chosen: Chosen) -> Iterator[str]:
    """A sentence for each other number whose straight line is significant, and beats its cuts."""
    found = chooser.slot(chosen, chosen).scan
    family = Family(columns=max(len(found.lines), 1))
    for column, line in found.lines.items():
        best = max(run.scores.max() for run in found.runs if run.column == column)
        if (
            line + 2 * PLACE_OPTIMISM - best >= _CLEARLY
            and search_p(family, sqrt(line)) < 0.01
            and not any(split.column == column and split.cut for split in chosen)
        ):
            candidate = chooser.candidates[column]
            yield (
                f"A straight line in {candidate.name} fits clearly better than any threshold of "
                f"it. Consider adding I({written(candidate.node, backticks=True)})."
            )


def _shapes(candidate: Candidate) -> Iterator[tuple[str, Floats]]:
    """The columns of each shape by code. Gaps get a column of their own, and keep their rows."""
    x = standardised(candidate)
    knots = np.unique(Distribution(x, np.cumsum(candidate.n[:-1])).quantiles(_KNOTS))
    shapes = {"line": [x]}
    if len(knots) >= FEWEST_KNOTS:
        shapes["spline"] = spline_columns(x, tuple(knots))
    gaps = [np.arange(candidate.size) == len(x)] if candidate.has_gaps else []
    for shape, columns in shapes.items():
        yield shape, np.array([np.append(each, 0) for each in columns] + gaps)


def _height(blocks: Stream[Block], start: Floats, width: int) -> float:
    basis = find_basis(blocks, width)
    sound = basis.blocks(blocks)
    return float(highest(lambda _: sound, np.pad(start, (0, width))[np.newaxis, basis.kept])[0])
