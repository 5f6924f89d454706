"""What the rest of the library asks of a kind of outcome.

Shapes: n rows, k parameters, m parameter vectors that are evaluated together, and L outcome levels
that get a probability (1 for a binary outcome).
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.outcome import Outcome
from oddsmith.design.plan import Plan, make_plan
from oddsmith.design.prepare import PreparedData
from oddsmith.design.special import SpecialColumns
from oddsmith.families.fit_notes import separation_sentence
from oddsmith.families.layout import ParameterLayout
from oddsmith.families.random_intercept.effects import RandomEffects
from oddsmith.families.separation import Separation
from oddsmith.formula.parser import Formula
from oddsmith.io.source import Source
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.concave import converged_maximum
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import Objective, OptimizeResult

B = TypeVar("B", bound=DesignMatrix)

FIRTH_METHODS = ("firth", "flic")
LIKELIHOOD_METHODS = ("auto", "ml", *FIRTH_METHODS)
_FEW_ROWS_PER_PARAMETER = 20


@dataclass(frozen=True)
class Solution:
    """The maximum of a likelihood, or of Firth's penalised likelihood."""

    method: str  # "ml", "firth" or "flic".
    estimates: Floats  # (k,), in the layout's order; 0 where aliased.
    loglik: float  # At the estimates, with no penalty and no combinatorial constant.
    basis: Basis  # The well-conditioned parameters that the optimiser worked in.
    optimum: OptimizeResult  # In the basis, and before any refitting of the intercept.
    separation: Separation | None = None
    statistics: Mapping[str, float] = field(
        default_factory=dict
    )  # More of `FitStatistics`' fields.
    random_effects: RandomEffects | None = None


class Family(ABC, Generic[B]):
    """`B` is a block of the design matrix with this family's response beside it."""

    name: ClassVar[str]
    fits_in_batches: ClassVar[bool] = False  # Whether many fits cost little more than one.
    outcome_type: ClassVar[type[Outcome]] = Outcome  # Resolves and encodes the left side.

    def plan(
        self,
        formula: Formula,
        source: Source,
        special: SpecialColumns,
        event: object,
        order: object,
    ) -> Plan:
        """What to read from the source. An option that has no meaning here is refused."""
        plan = make_plan(formula, source, special, event, order, self.outcome_type)
        self.check_plan(plan)
        return replace(plan, family=self.name)

    def check_plan(self, plan: Plan) -> None:
        """Refuse terms or special columns that this family cannot use."""

    def for_design(self, design: Design) -> Self:
        """The family with what it must know of a design's outcome. The methods below need it."""
        return self

    @abstractmethod
    def layout(self, design: Design) -> ParameterLayout:
        """The parameters that this family has for a design."""

    @abstractmethod
    def block(self, matrix: DesignMatrix, rows: Rows, weight_scale: float) -> B:
        """The rows' design matrix with their response."""

    @abstractmethod
    def sums(self, parameters: Floats, information: bool, block: B) -> LikelihoodSums:
        """The block's log-likelihood, gradient and, if asked, information at (m, k) parameters."""

    @abstractmethod
    def scores(self, parameters: Floats, block: B, units: Array, count: int) -> Floats:
        """The gradient within each of `count` independent units, given each row's: (count, k)."""

    @abstractmethod
    def score_products(self, parameters: Floats, block: B, weights: Floats | None) -> Floats:
        """The sum of each observation's score times its transpose: (k, k).

        A row may count many observations. `weights` are the rows' scaled sampling weights.
        """

    @abstractmethod
    def probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """Each row's predicted probabilities: (L, n)."""

    def log_odds(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """The logits of `probabilities`, which stay exact where those round to 0 or 1: (L, n)."""
        return matrix.log_odds(parameters[np.newaxis])

    @abstractmethod
    def expected_counts(
        self, parameters: Floats, matrix: DesignMatrix, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The weighted sum of each level's probability, (L,), and its gradient, (L, k)."""

    @abstractmethod
    def solve(self, prepared: PreparedData, method: str) -> Solution:
        """Fit by one of `LIKELIHOOD_METHODS`. Under separation, "auto" turns to Firth's penalty."""

    @abstractmethod
    def objective(self, prepared: PreparedData, basis: Basis, firth: bool) -> Objective:
        """What `solve` maximised, in its basis: for profile intervals and likelihood ratios."""

    def parts(self, prepared: PreparedData) -> Stream[Rows]:
        """The rows that enter the likelihood, in parts that `block` can take."""
        return prepared.builder.split_rows(prepared.rows)

    def blocks(self, prepared: PreparedData) -> Stream[B]:
        return prepared.builder.blocks(prepared.rows, self.block)

    def in_basis(self, basis: Basis, block: B) -> B:
        """The block as the parameters of a solution's basis need it."""
        return self.column_basis(basis).transform(block)

    def solve_firth(self, prepared: PreparedData, lower: Solution, start: Floats) -> Solution:
        """Firth's solution uphill of `start`, which is in the basis of a `lower` mode."""
        basis = lower.basis
        optimum = converged_maximum(self.objective(prepared, basis, True), start)
        estimates = basis.to_original(optimum.coefficients)
        loglik = self.total(self.blocks(prepared), estimates, False).loglik.item()
        return replace(lower, estimates=estimates[0].copy(), loglik=loglik, optimum=optimum)

    def has_high_leverage(self, prepared: PreparedData, solution: Solution) -> bool:
        """Whether single rows may have much leverage, so that Firth's fit may have other modes.

        The penalty acts as half an event and half a non-event for each unit of leverage. Another
        set of rows can take the leverage over, and make another mode.
        """
        few = prepared.row_counts.rows < _FEW_ROWS_PER_PARAMETER * len(solution.basis.kept)
        return few or solution.separation is not None

    def column_basis(self, basis: Basis) -> Basis:
        """The basis of the design's columns behind a solution's basis of parameters."""
        return basis

    def embed(self, vectors: Floats) -> Floats:
        """Combinations of the design's columns as parameter vectors, one equation after another."""
        return vectors

    def feasible(self, parameters: Floats) -> Floats:
        """The (m, k) parameters, moved if they must be to where every probability is positive."""
        return parameters

    def separation_sentence(self, design: Design, separation: Separation) -> str:
        """What causes the separation, and which estimates it makes infinite."""
        return separation_sentence(design, separation)

    def total(
        self, blocks: Stream[B], parameters: Floats, information: bool = True
    ) -> LikelihoodSums:
        return blocks.fold(partial(self.sums, parameters, information), add_sums)
