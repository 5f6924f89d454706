"""A model: a design, its coefficients, and what is known of how they were estimated."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from oddsmith.batch import Floats, Kind
from oddsmith.design.block import Block
from oddsmith.design.design import Design, Factor
from oddsmith.formula.tree import Text, columns_in, is_call, walk
from oddsmith.lazy import lazy
from oddsmith.model.penalty import Penalty
from oddsmith.model.points import Points
from oddsmith.model.ranges import ColumnRange
from oddsmith.model.searched import Searched
from oddsmith.solvers.basis import Aliases
from oddsmith.sources.source import Gaps

FIRTH_METHODS = ("firth", "flic")


@dataclass(frozen=True)
class Evidence:
    """How the coefficients were estimated, and from how much."""

    method: str
    loglik: float
    n: float  # Observations.
    events: float
    rows: int  # Used.
    dropped: int
    parameters: int  # The coefficients that were estimated.
    errors: str = "model"  # Or "robust" or "cluster", which are sandwich errors; or "none".
    clusters: int = 0
    separation: tuple[str, ...] = ()
    converged: bool = True
    asked: str = "auto"  # The method as the user gave it.
    freedom: float | None = None  # Under a penalty, the effective number of parameters.

    @property
    def sandwich(self) -> bool:
        return self.errors in ("robust", "cluster")


@dataclass(frozen=True)
class Limits:
    """An interval and a p-value for each coefficient, on the log-odds scale."""

    kind: str  # "wald", "profile", or the name of another method.
    level: float
    lower: Floats
    upper: Floats
    p: Floats
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Model:
    """`coefficients` and `cov` are NaN where aliased. Known odds have no `cov` or `evidence`."""

    design: Design
    coefficients: Floats
    aliases: Aliases
    cov: Floats | None = None
    evidence: Evidence | None = None
    warnings: tuple[str, ...] = ()  # What the user must know: each is raised once, at the fit.
    notes: tuple[str, ...] = ()
    # How the data were read. These name paths and quote lines, so no file or report has them.
    reading: tuple[str, ...] = field(default=(), kw_only=True)
    limits: Limits | None = None  # The default intervals, where `cov` alone does not give them.
    penalty: Penalty | None = None
    searched: Searched | None = None
    points: Points | None = None
    # R with R'R = cov, where columns so nearly repeat each other that x' cov x would be noise.
    root: Floats | None = None
    # By the name of each condition that a search made of levels: the category that it saw.
    seen: Mapping[str, Factor] = field(default_factory=dict)
    # By column. They cost a pass, so a fit leaves them out until it is saved or reported.
    ranges: Mapping[str, ColumnRange] = field(default_factory=dict)

    @property
    def effective(self) -> Floats:
        """The coefficients as they enter a prediction: 0 where aliased."""
        return np.where(np.isnan(self.coefficients), 0.0, self.coefficients)

    @property
    def errors(self) -> Floats:
        if self.cov is None:
            return np.full(len(self.coefficients), np.nan)
        return np.sqrt(np.maximum(self.cov.diagonal(), 0))

    @property
    def method(self) -> str:
        return self.evidence.method if self.evidence else "known odds"

    @lazy
    def gaps(self) -> dict[str, Gaps]:
        """The columns in which the fit did not take the usual cells for gaps."""
        plan, factors = self.design.plan, (*self.design.factors, *self.seen.values())
        named = {name for each in factors if _names_na(each) for name in columns_in(each.node)}
        found = {
            name: Gaps(each.missing, name in named and plan.kinds[name] is Kind.TEXT)
            for name, each in plan.fields.items()
        }
        return {name: each for name, each in found.items() if each.missing or each.has_na}

    def variances(self, contrasts: Floats) -> Floats:
        """The variance of each row of `contrasts` times the coefficients; NaN where unknown."""
        nothing = np.zeros(len(contrasts))
        return self.row_variances(Block(contrasts.T, nothing, nothing))

    def row_variances(self, block: Block) -> Floats:
        """The variance of each row's log odds; NaN where it rests on a term that has no error."""
        if self.cov is None:
            return np.full(len(block), np.nan)
        if self.root is None:
            variances = np.maximum(block.quadratic(np.nan_to_num(self.cov)[np.newaxis])[0], 0)
        else:
            variances = np.square(block.times(self.root)).sum(axis=0)
        unknown = np.flatnonzero(np.isnan(self.cov.diagonal()) & ~np.isnan(self.coefficients))
        return (
            np.where(block.select(unknown).matrix().any(axis=1), np.nan, variances)
            if len(unknown)
            else variances
        )


def _names_na(factor: Factor) -> bool:
    nodes = list(walk(factor.node))
    level = "na" if any(is_call(each, "lower") for each in nodes) else "NA"
    return level in factor.levels or any(isinstance(x, Text) and x.value == level for x in nodes)
