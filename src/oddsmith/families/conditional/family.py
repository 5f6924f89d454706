"""The conditional family: logit P(case) = a + x'b + offset, with each set's a conditioned out."""

from functools import partial
from typing import NoReturn

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.core.stream import Stream, held, stream_of
from oddsmith.design.design import Design
from oddsmith.design.groups import MAX_GROUPED_CELLS
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.families.conditional.likelihood import set_likelihood
from oddsmith.families.conditional.separation import find_set_separation, set_separation_sentence
from oddsmith.families.conditional.sets import MatchedSets, SetBlock, matched_sets
from oddsmith.families.family import Family, Solution
from oddsmith.families.fit_notes import NEARLY_SEPARATED, no_maximum_error
from oddsmith.families.layout import ParameterLayout, column_parameters
from oddsmith.families.separation import NearSeparation, Separation
from oddsmith.optimize.aliasing import Basis, find_basis
from oddsmith.optimize.concave import converged_maximum, finite_maximum
from oddsmith.optimize.likelihood_sums import LikelihoodSums, iterate_from_sums, stack_sums
from oddsmith.optimize.linalg import log_determinants
from oddsmith.optimize.newton import Iterate, Objective


class NoInformationError(OddsmithError):
    """The conditional likelihood does not depend on any coefficient."""


class Conditional(Family[SetBlock]):
    """The independent unit is the set, not the row."""

    name = "conditional"

    def check_plan(self, plan: Plan) -> None:
        if plan.special.matched is None:
            raise OddsmithError(
                "Conditional logistic regression needs the column of matched sets. Give matched=."
            )
        if not plan.terms.terms:
            raise OddsmithError("With matched= there is no intercept to estimate. Add a term.")

    def layout(self, design: Design) -> ParameterLayout:
        return ParameterLayout(tuple(column_parameters(design)))

    def block(self, matrix: DesignMatrix, rows: Rows, weight_scale: float) -> SetBlock:
        return SetBlock.from_rows(matrix, rows, weight_scale)

    def parts(self, prepared: PreparedData) -> Stream[Rows]:
        return held(_informative_parts(prepared, list(matched_sets(prepared))))

    def blocks(self, prepared: PreparedData) -> Stream[SetBlock]:
        return self._blocks(prepared, list(matched_sets(prepared)))

    def _blocks(self, prepared: PreparedData, sets: list[MatchedSets]) -> Stream[SetBlock]:
        parts = _informative_parts(prepared, sets)
        cells = sum(map(len, parts)) * prepared.design.n_columns
        pack = partial(prepared.builder.build_block, self.block)
        return stream_of(parts, pack, keep=cells <= MAX_GROUPED_CELLS // 4)

    def sums(self, parameters: Floats, information: bool, block: SetBlock) -> LikelihoodSums:
        return stack_sums(
            (x.loglik(), x.gradient(), x.information() if information else None, x.max_loss)
            for x in (set_likelihood(vector, block) for vector in parameters)
        )

    def scores(self, parameters: Floats, block: SetBlock, units: Array, count: int) -> Floats:
        by_set = DesignMatrix(set_likelihood(parameters, block).scores())
        return by_set.group_sums(by_set.totals, units[block.starts], count)

    def score_products(self, parameters: Floats, block: SetBlock, weights: Floats | None) -> Floats:
        scores = set_likelihood(parameters, block).scores()  # The block has its sets' weights.
        return np.asarray(scores @ scores.T)

    def probabilities(self, parameters: Floats, matrix: DesignMatrix) -> NoReturn:
        raise OddsmithError("Matched sets give no absolute risks. Use odds_ratios().")

    def expected_counts(
        self, parameters: Floats, matrix: DesignMatrix, weights: Floats
    ) -> NoReturn:
        self.probabilities(parameters, matrix)

    def separation_sentence(self, design: Design, separation: Separation) -> str:
        if isinstance(separation, NearSeparation):
            return NEARLY_SEPARATED
        return set_separation_sentence(design, separation)

    def objective(self, prepared: PreparedData, basis: Basis, firth: bool) -> Objective:
        return partial(self._iterate, basis.transform_stream(self.blocks(prepared)), firth)

    def solve(self, prepared: PreparedData, method: str) -> Solution:
        if method == "flic":
            raise OddsmithError(
                "FLIC refits the intercept, and matched sets have none. Use method='firth'."
            )
        design, sets = prepared.design, list(matched_sets(prepared))
        original = self._blocks(prepared, sets)
        basis = find_basis(original, design.n_columns)
        if not len(basis.kept):
            raise NoInformationError(
                f"No odds ratio can be estimated for {join_words(x.name for x in design.terms)}: "
                "cases and controls never differ within a set, as happens with a variable that "
                "they were matched on. Add a term that varies within sets."
            )
        blocks, start = basis.transform_stream(original), np.zeros((1, len(basis.kept)))
        likelihood = partial(self._iterate, blocks, False)
        separation: Separation | None = None
        optimum = finite_maximum(
            likelihood, start, lambda step: blocks.fold(partial(_predictor_change, step), max)
        )
        _refuse_doubtful_counts(design, sets)
        if optimum is None and (separation := find_set_separation(original, basis)) is None:
            try:
                optimum = converged_maximum(likelihood, start)
            except OddsmithError:
                separation = NearSeparation(tuple(basis.kept.tolist()))
        if separation is not None and method == "ml":
            raise no_maximum_error(self.separation_sentence(design, separation))
        if optimum is not None and method != "firth":
            method, loglik = "ml", optimum.value.item()
        else:
            start = start if optimum is None else optimum.coefficients
            optimum = converged_maximum(partial(self._iterate, blocks, True), start)
            method, loglik = "firth", self.total(blocks, optimum.coefficients, False).loglik.item()
        estimates = basis.to_original(optimum.coefficients[0]).copy()
        counts = {
            "sets": sum(len(each.cases) for each in sets),
            "informative_sets": sum(int(each.informative.sum()) for each in sets),
        }
        return Solution(method, estimates, loglik, basis, optimum, separation, statistics=counts)

    def _iterate(
        self, blocks: Stream[SetBlock], firth: bool, parameters: Floats, _fits: Array
    ) -> Iterate:
        """With `firth`, the penalty is half the log determinant of the conditional information."""
        sums = self.total(blocks, parameters)
        point = iterate_from_sums(sums)
        if not firth:
            return point
        assert sums.information is not None
        pull = blocks.fold(partial(_penalty_gradients, parameters, point.inverse_information))
        value = point.value + log_determinants(sums.information) / 2
        return point._replace(value=value, gradient=point.gradient + pull, exact=False)


def _informative_parts(prepared: PreparedData, sets: list[MatchedSets]) -> list[Rows]:
    parts = [part for each in sets for part in each.informative_parts()]
    if not parts:
        count = pluralize(sum(len(each.cases) for each in sets), "set")
        raise NoInformationError(
            f"None of the {count} in {prepared.design.plan.special.matched!r} has both a case and "
            "a control in the rows used. Give matched= the column whose value a case shares with "
            "its controls."
        )
    return parts


def _predictor_change(step: Floats, block: SetBlock) -> float:
    return float(np.abs(step @ block.dense).max())


def _penalty_gradients(parameters: Floats, inverses: Floats, block: SetBlock) -> Floats:
    pairs = zip(parameters, inverses, strict=True)
    return np.array([set_likelihood(x, block).penalty_gradient(inverse) for x, inverse in pairs])


def _refuse_doubtful_counts(design: Design, sets: list[MatchedSets]) -> None:
    """Tables of pairs often count whole sets, which is not what `counts` means."""
    special = design.plan.special
    if special.counts is None or special.trials is not None:
        return
    totals = [(each.groups, np.asarray(each.groups.rows.totals)) for each in sets]
    if any(groups.varies(x).any() for groups, x in totals) or all(x.max() == 1 for _, x in totals):
        return
    raise OddsmithError(
        f"{special.counts!r} is the same throughout each set, so it could count identical sets or "
        "the members of one, and their odds ratios differ. Give each set a name and each member a "
        "row, and leave out counts=. Or for members, give their number as trials= and the cases "
        "among them as the outcome."
    )
