"""What the families with many outcome levels share: their blocks, and how they are fitted.

Each has L - 1 linear predictors in one design matrix, and a concave log-likelihood.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import MAX_COEFFICIENTS, Design, Factor
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.separation import find_separation
from oddsmith.families.family import Family, Solution
from oddsmith.families.fit_notes import categorical_separation_sentence, no_maximum_error
from oddsmith.families.layout import ParameterLayout, ParameterRole
from oddsmith.families.separation import NearSeparation, Separation
from oddsmith.optimize.aliasing import Aliases, Basis, find_basis
from oddsmith.optimize.concave import (
    LARGE_DATA_TOLERANCE,
    TOLERANCE,
    converged_maximum,
    finite_maximum,
)
from oddsmith.optimize.likelihood_sums import (
    LikelihoodSums,
    add_sums,
    iterate_from_sums,
    stack_sums,
)
from oddsmith.optimize.linalg import invert, log_determinants
from oddsmith.optimize.newton import (
    Iterate,
    Objective,
    batched_matvec,
    newton,
    step_tolerance,
)

MAX_EXPONENT = 600.0  # Sums of exponentials overflow a little beyond.
_PILOT_TOLERANCE, _PILOT_STEPS = 5.0, 15  # Standard errors from which Newton needs two steps.
_MAX_COMPARISON_CELLS = 2_000_000


@dataclass(frozen=True)
class CategoricalBlock(DesignMatrix):
    """Each row is one level of the outcome, with a case weight."""

    outcome: Array
    case_weights: Floats

    @property
    def totals(self) -> Floats:
        return self.case_weights

    def take(self, rows: Array | slice) -> Self:
        block = super().take(rows)
        return replace(block, outcome=self.outcome[rows], case_weights=self.case_weights[rows])


@dataclass(frozen=True)
class ParameterBasis(Basis):
    """The basis of a family's parameters that follows from one of the design's `columns`."""

    columns: Basis


@dataclass(frozen=True)
class CategoricalFamily(Family[CategoricalBlock]):
    """The methods that take one parameter vector work in any basis of the block's columns."""

    n_levels: int = 2
    reference: int = 0

    @abstractmethod
    def log_probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """(L, n), up to a constant for each row, and without underflow."""

    @abstractmethod
    def block_sums(
        self, parameters: Floats, information: bool, block: CategoricalBlock
    ) -> LikelihoodSums:
        """`sums` for one parameter vector, with the observed information."""

    @abstractmethod
    def expected_information(self, parameters: Floats, block: CategoricalBlock) -> Floats:
        """Fisher's information I, whose log determinant gives Firth's penalty."""

    @abstractmethod
    def penalty_gradient(
        self, parameters: Floats, inverse: Floats, block: CategoricalBlock
    ) -> Floats:
        """The block's share of the gradient of log det(I) / 2, given the inverse of all of I."""

    @abstractmethod
    def predictor_change(self, step: Floats, block: CategoricalBlock) -> float:
        """About the most that a step moves any row's linear predictors."""

    @abstractmethod
    def comparisons(self, block: CategoricalBlock) -> Iterator[tuple[Floats, Floats]]:
        """Vectors z, (k, n), with weights. A direction d separates if every d'z is 0 or more."""

    @abstractmethod
    def null_parameters(self, prepared: PreparedData) -> Floats:
        """Starting values: the intercepts of the model with no terms, and slopes of 0."""

    def log_odds(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """Of each level against all the others."""
        logs = self.log_probabilities(parameters, matrix)
        mode = logs.argmax(axis=0), np.arange(len(matrix))
        logs -= logs[mode]
        # The likeliest level is set aside, as subtracting it from the total would lose the rest.
        logs[mode] = -np.inf
        second = logs.max(axis=0)
        odds = np.exp(logs - second)
        rest = odds.sum(axis=0)
        logs -= np.log1p((rest - odds) * np.exp(second))
        logs[mode] = -second - np.log(rest)
        return logs

    def log_odds_gradient(self, parameters: Floats, matrix: DesignMatrix, level: int) -> Floats:
        """Of one level's `log_odds`, (n, k): the score of that outcome, over 1 - p."""
        n, others = len(matrix), np.arange(self.n_levels) != level
        complement = self.probabilities(parameters, matrix)[others].sum(axis=0)
        weights = 1 / np.maximum(complement, np.exp(-MAX_EXPONENT))
        block = CategoricalBlock(matrix.dense, np.full(n, level), weights, **matrix.shared_fields())
        return self.scores(parameters, block, np.arange(n), n)

    def for_design(self, design: Design) -> Self:
        outcome = response_of(design)
        return replace(self, n_levels=outcome.n_levels, reference=outcome.reference)

    def block(self, matrix: DesignMatrix, rows: Rows, weight_scale: float) -> CategoricalBlock:
        outcome, weights = rows.response.astype(np.intp), rows.case_weights(weight_scale)
        return CategoricalBlock(matrix.dense, outcome, weights, **matrix.shared_fields())

    def column_basis(self, basis: Basis) -> Basis:
        assert isinstance(basis, ParameterBasis)
        return basis.columns

    def separation_sentence(self, design: Design, separation: Separation) -> str:
        return categorical_separation_sentence(design, self.layout(design), separation)

    def sums(
        self, parameters: Floats, information: bool, block: CategoricalBlock
    ) -> LikelihoodSums:
        return stack_sums(self.block_sums(vector, information, block) for vector in parameters)

    def objective(self, prepared: PreparedData, basis: Basis, firth: bool) -> Objective:
        blocks = self.column_basis(basis).transform_stream(self.blocks(prepared))
        return partial(self._iterate, blocks, firth)

    def solve(self, prepared: PreparedData, method: str) -> Solution:
        design, layout = prepared.design, self.layout(prepared.design)
        _check_fittable(design, layout, method)
        original, pilot_rows = self.blocks(prepared), prepared.pilot_rows()
        pilot = (
            None
            if pilot_rows is None
            else self.blocks(replace(prepared, rows=SingleChunk(pilot_rows)))
        )
        basis = self._parameter_basis(layout, _column_basis(original, pilot, design.n_columns))
        blocks = basis.columns.transform_stream(original)
        null = self.null_parameters(prepared)[np.newaxis, basis.kept]
        likelihood, separation = partial(self._iterate, blocks, False), None

        start = (
            null
            if pilot is None
            else self._starting_values(blocks, basis.columns.transform_stream(pilot), null)
        )
        optimum = finite_maximum(
            likelihood,
            start,
            lambda step: blocks.fold(partial(self.predictor_change, step), max),
            TOLERANCE if pilot is None else LARGE_DATA_TOLERANCE,
        )
        if optimum is None:
            separation = find_separation(original.flat_map(self._comparison_blocks), basis, None)
        if optimum is None and separation is None:
            try:
                optimum = converged_maximum(likelihood, null)
            except OddsmithError:
                separation = NearSeparation(tuple(basis.kept.tolist()))
        if separation is not None:
            if method == "ml":
                raise no_maximum_error(self.separation_sentence(design, separation))
            if method == "auto":
                method = "flic" if design.intercept else "firth"
        if optimum is not None and method in ("auto", "ml"):
            estimates = basis.to_original(optimum.coefficients[0]).copy()
            return Solution("ml", estimates, optimum.value.item(), basis, optimum)

        start = null if optimum is None else optimum.coefficients
        return self._firth_solution(prepared, method, basis, start, separation)

    def solve_firth(self, prepared: PreparedData, lower: Solution, start: Floats) -> Solution:
        return self._firth_solution(prepared, lower.method, lower.basis, start, lower.separation)

    def _firth_solution(
        self,
        prepared: PreparedData,
        method: str,
        basis: Basis,
        start: Floats,
        separation: Separation | None,
    ) -> Solution:
        layout = self.layout(prepared.design)
        blocks = self.column_basis(basis).transform_stream(self.blocks(prepared))
        optimum = converged_maximum(partial(self._iterate, blocks, True), start)
        parameters = optimum.coefficients
        if method == "flic":
            slopes = np.isin(basis.kept, layout.where(role=ParameterRole.SLOPE))
            parameters = _refit_intercepts(
                partial(self._iterate, blocks, False), parameters, slopes
            )
        loglik = self.total(blocks, parameters, information=False).loglik.item()
        estimates = basis.to_original(parameters[0]).copy()
        return Solution(method, estimates, loglik, basis, optimum, separation)

    def _parameter_basis(self, layout: ParameterLayout, columns: Basis) -> ParameterBasis:
        def positions(of: Array) -> Array:
            """Of the parameters of these columns, in the order that `embed` gives."""
            by_column = np.array([layout.where(column=column) for column in of.tolist()], np.intp)
            return by_column.T.ravel()

        aliases, aliased = columns.aliases, positions(columns.aliases.columns)
        return ParameterBasis(
            np.setdiff1d(np.arange(len(layout)), aliased),
            positions(columns.replaced),
            self.embed(columns.combinations),
            Aliases(
                aliased,
                self.embed(aliases.null_vectors),
                np.resize(aliases.tolerances, len(aliased)),
            ),
            columns,
        )

    def _starting_values(
        self, blocks: Stream[CategoricalBlock], pilot: Stream[CategoricalBlock], null: Floats
    ) -> Floats:
        """The pilot sample's fit, improved by steps that use its information and so cost half."""
        objective = partial(self._iterate, pilot, False)
        found = newton(objective, null, step_tolerance(_PILOT_TOLERANCE), max_steps=_PILOT_STEPS)
        if not found.converged[0]:
            return null

        def with_pilot_information(parameters: Floats, _fits: Array) -> Iterate:
            at = self.feasible(parameters)
            loglik, gradient, _, max_loss = self.total(blocks, at, information=False)
            value = np.where((at == parameters).all(), loglik, -np.inf)
            return Iterate(value, gradient, found.inverse_information, max_loss, exact=False)

        start, rule = self.feasible(found.coefficients), step_tolerance(_PILOT_TOLERANCE)
        return self.feasible(newton(with_pilot_information, start, rule, max_steps=4).coefficients)

    def _comparison_blocks(self, block: CategoricalBlock) -> Iterator[BinomialBlock]:
        """Binary data that are separated along exactly the directions that the block is."""
        size = max(_MAX_COMPARISON_CELLS // (block.n_columns * self.n_levels), 1)
        for start in range(0, max(len(block), 1), size):
            for vectors, weights in self.comparisons(block.take(slice(start, start + size))):
                yield BinomialBlock(vectors, weights, np.zeros_like(weights))

    def _iterate(
        self, blocks: Stream[CategoricalBlock], firth: bool, parameters: Floats, _fits: Array
    ) -> Iterate:
        """The objective. At infeasible parameters it is -inf, with a step back to feasible ones."""
        at = self.feasible(parameters)
        if firth:
            sums = blocks.fold(partial(self._scoring_sums, at), add_sums)
            assert sums.information is not None
            inverse = invert(sums.information)
            point = Iterate(
                sums.loglik + log_determinants(sums.information) / 2,
                sums.gradient + blocks.fold(partial(self._penalty_gradients, at, inverse)),
                inverse,
                sums.max_loss,
                exact=False,
            )
        else:
            sums = self.total(blocks, at)
            point = iterate_from_sums(sums)
        if (moved := (at != parameters).any(axis=1)).any():
            assert sums.information is not None
            point.value[moved] = -np.inf
            point.gradient[moved] = batched_matvec(sums.information, at - parameters)[moved]
        return point

    def _scoring_sums(self, parameters: Floats, block: CategoricalBlock) -> LikelihoodSums:
        expected = np.array([self.expected_information(each, block) for each in parameters])
        return self.sums(parameters, False, block)._replace(information=expected)

    def _penalty_gradients(
        self, parameters: Floats, inverses: Floats, block: CategoricalBlock
    ) -> Floats:
        pairs = zip(parameters, inverses, strict=True)
        return np.array([self.penalty_gradient(each, inverse, block) for each, inverse in pairs])


def response_of(design: Design) -> Factor:
    assert design.response is not None
    return design.response


def _check_fittable(design: Design, layout: ParameterLayout, method: str) -> None:
    if method == "flic" and not design.intercept:
        raise OddsmithError(
            "FLIC refits the intercepts, and this model has none. Use method='firth'."
        )
    check_size(len(layout))


def check_size(coefficients: int) -> None:
    if coefficients > MAX_COEFFICIENTS:
        raise OddsmithError(
            f"The model has {coefficients:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. "
            "Group the levels of the outcome or of the largest category."
        )


def _column_basis(
    blocks: Stream[CategoricalBlock], pilot: Stream[CategoricalBlock] | None, width: int
) -> Basis:
    basis = None if pilot is None else find_basis(pilot, width)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if basis is None or len(basis.kept) < width:
        basis = find_basis(blocks, width)
    if not len(basis.kept):
        raise OddsmithError("Every term is 0 in every row, and there is no intercept. Add one.")
    return basis


def _refit_intercepts(likelihood: Objective, parameters: Floats, slopes: Mask) -> Floats:
    """FLIC (Puhr 2017): maximum likelihood for the intercepts, with Firth's slopes fixed."""
    constraints = np.eye(len(slopes))[np.newaxis, slopes] if slopes.any() else None

    def objective(at: Floats, fits: Array) -> Iterate:
        # The slopes' gradient is not 0, and would magnify the rounding in their steps of 0.
        point = likelihood(at, fits)
        return point._replace(gradient=np.where(slopes, 0, point.gradient))

    refitted = converged_maximum(objective, parameters, constraints).coefficients
    return np.where(slopes, parameters, refitted)
