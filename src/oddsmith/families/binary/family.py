"""The binary family: logit P(event) = x'b + offset."""

from functools import partial
from math import log

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.accelerated_newton import pilot_information_objective
from oddsmith.families.binary.firth import (
    firth_objective,
    fit_firth,
    fit_firth_from,
    flic_intercept_shift,
    max_leverage,
)
from oddsmith.families.binary.likelihood import (
    block_sums,
    event_probabilities,
    log_likelihood,
    sigmoid,
)
from oddsmith.families.binary.maximise import maximise_likelihood
from oddsmith.families.binary.objectives import exact_iterate
from oddsmith.families.binary.problem import LikelihoodProblem, make_problem
from oddsmith.families.binary.wide_category import (
    fit_wide_firth,
    maximise_wide,
    wide_iterate,
    wide_levels,
    with_dense_inverse,
)
from oddsmith.families.family import Family, Solution
from oddsmith.families.fit_notes import no_maximum
from oddsmith.families.layout import ParameterLayout, column_parameters
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.likelihood_sums import LikelihoodSums
from oddsmith.optimize.newton import Objective, OptimizeResult, raise_not_converged

_HIGH_LEVERAGE = 0.1


class Binary(Family[BinomialBlock]):
    name = "binary"
    fits_in_batches = True

    def layout(self, design: Design) -> ParameterLayout:
        return ParameterLayout(tuple(column_parameters(design)))

    def block(self, matrix: DesignMatrix, rows: Rows, weight_scale: float) -> BinomialBlock:
        return BinomialBlock.from_rows(matrix, rows, weight_scale)

    def blocks(self, prepared: PreparedData) -> Stream[BinomialBlock]:
        return prepared.blocks

    def sums(self, parameters: Floats, information: bool, block: BinomialBlock) -> LikelihoodSums:
        return block_sums(parameters, information, block)

    def scores(self, parameters: Floats, block: BinomialBlock, units: Array, count: int) -> Floats:
        p, q = event_probabilities(block.log_odds(parameters[np.newaxis])[0])
        return block.group_sums(block.yes * q - block.no * p, units, count)

    def score_products(
        self, parameters: Floats, block: BinomialBlock, weights: Floats | None
    ) -> Floats:
        p, q = event_probabilities(block.log_odds(parameters[np.newaxis])[0])
        squares = block.yes * q * q + block.no * p * p
        return block.weighted_gram(squares if weights is None else squares * weights)

    def probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        log_odds = matrix.log_odds(parameters[np.newaxis])
        return sigmoid(log_odds, out=log_odds)

    def expected_counts(
        self, parameters: Floats, matrix: DesignMatrix, weights: Floats
    ) -> tuple[Floats, Floats]:
        p, q = event_probabilities(matrix.log_odds(parameters[np.newaxis]))
        return np.dot(p, weights), matrix.rmatvec(weights * p * q)

    def solve(self, prepared: PreparedData, method: str) -> Solution:
        design = prepared.design
        if method == "flic" and not design.intercept:
            raise OddsmithError(
                "FLIC refits the intercept, and this model has none. Use method='firth'."
            )
        result, is_level = None, wide_levels(prepared)
        if is_level is not None:
            problem = _problem_in(prepared, Basis.identity(design.n_columns), _start(prepared))
            result = maximise_wide(problem, is_level)
        if result is None:
            (problem, result), is_level = maximise_likelihood(likelihood_problem(prepared)), None
        if isinstance(result, OptimizeResult):
            separation, start = None, result.coefficients
            if method in ("auto", "ml"):
                estimates = problem.basis.to_original(start[0]).copy()
                optimum = result if is_level is None else with_dense_inverse(result)
                return Solution("ml", estimates, result.value.item(), problem.basis, optimum)
        else:
            separation, start = result, None
            if method == "ml":
                raise no_maximum(design, separation)
            if method == "auto":
                method = "flic" if design.intercept else "firth"
        if is_level is not None:
            optimum = fit_wide_firth(
                problem, is_level, problem.start[np.newaxis] if start is None else start
            )
            if optimum.converged[0]:
                return _firth_solution(method, problem, with_dense_inverse(optimum), separation)
        return _firth_solution(method, *fit_firth(problem, start), separation)

    def solve_firth(self, prepared: PreparedData, lower: Solution, start: Floats) -> Solution:
        problem, optimum = fit_firth_from(_problem_in(prepared, lower.basis, start[0]), start)
        if not optimum.converged[0]:
            raise_not_converged()
        return _firth_solution(lower.method, problem, optimum, lower.separation)

    def has_high_leverage(self, prepared: PreparedData, solution: Solution) -> bool:
        blocks = solution.basis.transform_stream(prepared.blocks)
        return blocks.fold(partial(max_leverage, solution.optimum), max) >= _HIGH_LEVERAGE

    def objective(self, prepared: PreparedData, basis: Basis, firth: bool) -> Objective:
        blocks = basis.transform_stream(prepared.blocks)
        if basis.is_identity and (is_level := wide_levels(prepared)) is not None:
            return partial(wide_iterate, blocks, is_level, firth)
        if firth:
            return firth_objective(blocks)
        if prepared.pilot_sample is None:
            return partial(exact_iterate, blocks)
        return pilot_information_objective(blocks, basis.transform(prepared.pilot_sample))


def _firth_solution(
    method: str, problem: LikelihoodProblem, optimum: OptimizeResult, separation: Separation | None
) -> Solution:
    estimates = problem.basis.to_original(optimum.coefficients[0]).copy()
    if method == "flic":
        shift, loglik = flic_intercept_shift(problem.blocks, optimum.coefficients[0])
        estimates[0] += shift
    else:
        loglik = log_likelihood(problem.original_blocks, estimates)
    return Solution(method, estimates, loglik, problem.basis, optimum, separation)


def likelihood_problem(prepared: PreparedData, start: Floats | None = None) -> LikelihoodProblem:
    """The likelihood of the rows, by default started from the intercept alone."""
    start = _start(prepared) if start is None else start
    has_offset = prepared.design.plan.special.offset is not None
    return make_problem(prepared.blocks, prepared.pilot_sample, start, has_offset)


def _problem_in(prepared: PreparedData, basis: Basis, start: Floats) -> LikelihoodProblem:
    """With no check for collinearity, and no pilot sample."""
    blocks = basis.transform_stream(prepared.blocks)
    has_offset = prepared.design.plan.special.offset is not None
    return LikelihoodProblem(prepared.blocks, basis, blocks, None, start, has_offset, blocks)


def _start(prepared: PreparedData) -> Floats:
    design, counts = prepared.design, prepared.row_counts
    start = np.zeros(design.n_columns)
    if design.intercept:
        start[0] = log(counts.events / (counts.n - counts.events))
        if design.plan.special.offset is not None:
            start[0] -= prepared.mean_offset()
    return start
