"""The random-intercept family: logit P(event) = x'b + offset + u, with u normal by group."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.stream import Stream, stream_of
from oddsmith.design.design import Design
from oddsmith.design.groups import Groups, grouped
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.family import likelihood_problem
from oddsmith.families.binary.maximise import maximise_likelihood
from oddsmith.families.family import Family, Solution
from oddsmith.families.fit_notes import separation_sentence
from oddsmith.families.layout import Parameter, ParameterLayout, ParameterRole, column_parameters
from oddsmith.families.random_intercept.effects import RandomEffects
from oddsmith.families.random_intercept.likelihood import GroupedBlock, block_sums, find_modes
from oddsmith.families.random_intercept.marginal import marginal_derivatives, marginal_probabilities
from oddsmith.families.random_intercept.maximise import MAX_SD, POINTS, marginal_objective, maximise
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import Aliases, Basis
from oddsmith.optimize.likelihood_sums import LikelihoodSums
from oddsmith.optimize.newton import Objective

_ROWS_IN_BLOCK, _CELLS_IN_BLOCK = 12_500, 1_000_000  # A block's arrays should stay in cache.
_CHEAP_CELLS = 20_000  # Rows x points that cost hardly more than the fewest would.
_MAX_KEPT_CELLS = 4_000_000  # Up to this many, the blocks are built once for all passes.


@dataclass(frozen=True)
class RandomIntercept(Family[GroupedBlock]):
    """The parameters are the coefficients, and last the intercept's standard deviation."""

    name = "random intercept"
    points: int = POINTS[3]

    def layout(self, design: Design) -> ParameterLayout:
        sd = Parameter(f"sd(1 | {design.plan.special.group})", ParameterRole.SD)
        return ParameterLayout((*column_parameters(design), sd))

    def block(self, matrix: DesignMatrix, rows: Rows, weight_scale: float) -> GroupedBlock:
        """`rows` must be whole groups, one after another."""
        keys = rows.special["group"].values
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        return GroupedBlock(
            matrix.dense,
            *rows.weighted_outcomes(),
            single=rows.single,
            starts=starts,
            last_modes=np.zeros(len(starts)),
            **matrix.shared_fields(),
        )

    def blocks(self, prepared: PreparedData) -> Stream[GroupedBlock]:
        return self._blocks(prepared, _groups(prepared), Basis.identity(prepared.design.n_columns))

    def _blocks(
        self, prepared: PreparedData, parts: list[Groups], basis: Basis
    ) -> Stream[GroupedBlock]:
        def packed(part: Groups) -> GroupedBlock:
            return basis.transform(prepared.builder.build_block(self.block, part.rows))

        small = prepared.n_rows * prepared.design.n_columns <= _MAX_KEPT_CELLS
        return stream_of(parts, packed, keep=small)

    def sums(self, parameters: Floats, information: bool, block: GroupedBlock) -> LikelihoodSums:
        return block_sums(self.points, parameters, information, block)

    def scores(self, parameters: Floats, block: GroupedBlock, units: Array, count: int) -> Floats:
        raise option_error("cluster")

    def score_products(
        self, parameters: Floats, block: GroupedBlock, weights: Floats | None
    ) -> Floats:
        raise option_error("robust")

    def log_odds(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """In a typical group, whose intercept is 0. `RandomEffects.log_odds` goes on from there."""
        return matrix.log_odds(parameters[np.newaxis, :-1])

    def probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """Averaged over groups."""
        return marginal_probabilities(self.log_odds(parameters, matrix), parameters[-1])

    def expected_counts(
        self, parameters: Floats, matrix: DesignMatrix, weights: Floats
    ) -> tuple[Floats, Floats]:
        (log_odds,) = self.log_odds(parameters, matrix)
        p, in_log_odds, in_sd = marginal_derivatives(log_odds, parameters[-1]) * weights
        gradient = np.append(matrix.rmatvec(in_log_odds[np.newaxis]), in_sd.sum())
        return p.sum(keepdims=True), gradient[np.newaxis]

    def solve(self, prepared: PreparedData, method: str) -> Solution:
        design, column = prepared.design, prepared.design.plan.special.group
        parts = _groups(prepared)
        problem, ordinary = maximise_likelihood(likelihood_problem(prepared))
        if isinstance(ordinary, Separation):
            # What separates the rows does so at every value of the intercepts.
            raise OddsmithError(
                f"{separation_sentence(design, ordinary)} Firth's penalty is not available with a "
                "random intercept. Merge the levels concerned, or leave the term out."
            )
        blocks = self._blocks(prepared, parts, problem.basis)
        events, n, varies = blocks.fold(_group_counts, _joined_counts)
        _check_identified(str(column), events, n, int((~varies).sum()))
        found = maximise(blocks, ordinary.coefficients[0], ordinary.value.item())
        if found is None:
            raise OddsmithError(
                f"The SD of (1 | {column}) has no estimate below {MAX_SD:.0f}: within each group "
                "the outcome hardly varies, or the terms predict it perfectly. Use "
                f"cluster={column!r} in its place, for odds ratios averaged over the groups."
            )
        (optimum, points), basis = found, _with_sd(problem.basis)
        modes, std_errors, logliks = np.hstack(
            list(blocks.map(partial(_posteriors, optimum.coefficients[0])))
        )
        at_zero = not optimum.coefficients[0, -1]
        effects = RandomEffects(
            names=tuple(name for part in parts for name in part.names("group")),
            modes=tuple(modes.tolist()),
            std_errors=tuple(std_errors.tolist()),
            events=tuple(events.tolist()),
            n=tuple(n.tolist()),
            points=points,
            lr_statistic=0.0 if at_zero else 2 * (optimum.value - ordinary.value).item(),
            conditional_loglik=float(logliks.sum()) + prepared.row_counts.log_binomial_coefficients,
            group_level=tuple(problem.basis.kept[~varies].tolist()),
        )
        estimates = basis.to_original(optimum.coefficients[0]).copy()
        return Solution(
            "ml", estimates, optimum.value.item(), basis, optimum, random_effects=effects
        )

    def objective(self, prepared: PreparedData, basis: Basis, firth: bool) -> Objective:
        blocks = self._blocks(prepared, _groups(prepared), self.column_basis(basis))
        # Profiles and tests reach larger SDs than the estimate, which need more points.
        points = min((each for each in POINTS if each > self.points), default=self.points)
        cheap = (each for each in POINTS[:-2] if each * prepared.n_rows <= _CHEAP_CELLS)
        return marginal_objective(blocks, max([points, *cheap]))

    def embed(self, vectors: Floats) -> Floats:
        return np.pad(vectors, ((0, 0), (0, 1)))

    def column_basis(self, basis: Basis) -> Basis:
        aliases = replace(basis.aliases, null_vectors=basis.aliases.null_vectors[:, :-1])
        return Basis(basis.kept[:-1], basis.replaced, basis.combinations[:, :-1], aliases)


def option_error(option: str) -> OddsmithError:
    if option == "matched":
        advice = (
            "Matching already removes whatever the members of a set share. Take the random "
            "intercept out, and give cluster= if the sets lie within larger groups."
        )
    else:
        advice = (
            "It is fitted by maximum likelihood, to a binary outcome, with model-based standard "
            "errors. Leave the option out, or use cluster= in place of the random intercept."
        )
    return OddsmithError(f"A random intercept cannot be combined with {option}=. {advice}")


def _groups(prepared: PreparedData) -> list[Groups]:
    rows = min(_ROWS_IN_BLOCK, _CELLS_IN_BLOCK // prepared.design.n_columns)
    return list(grouped(prepared.rows, "group", rows))


def _with_sd(basis: Basis) -> Basis:
    """The basis of the columns, extended to the last parameter."""
    combinations, null_vectors = (
        np.pad(each, ((0, 0), (0, 1))) for each in (basis.combinations, basis.aliases.null_vectors)
    )
    aliases = Aliases(basis.aliases.columns, null_vectors, basis.aliases.tolerances)
    kept = np.append(basis.kept, basis.n_original_columns)
    return Basis(kept, basis.replaced, combinations, aliases)


_Counts = tuple[Floats, Floats, Array]


def _group_counts(block: GroupedBlock) -> _Counts:
    """Each group's events and observations, and whether each column varies within any group."""
    columns = block.to_dense().T
    varies = (columns != block.by_row(columns[:, block.starts])).any(axis=1)
    return block.group_events, block.group_totals, varies


def _joined_counts(first: _Counts, second: _Counts) -> _Counts:
    return np.append(first[0], second[0]), np.append(first[1], second[1]), first[2] | second[2]


def _check_identified(column: str, events: Floats, n: Floats, group_level: int) -> None:
    term = f"(1 | {column})"
    if len(n) == 1:
        raise OddsmithError(
            f"{column!r} has one value in the rows used, and {term} needs several groups. Leave "
            "it out."
        )
    if len(n) <= group_level:
        raise OddsmithError(
            f"The terms already give each of the {pluralize(len(n), 'group')} in {column!r} its "
            f"own odds, so nothing is left for {term}. Leave out either it, or the terms that are "
            "the same throughout each group."
        )
    if n.max() == 1:
        raise OddsmithError(
            f"Each group in {column!r} has one observation, so the SD of {term} cannot be "
            "estimated. Leave it out, or name the column that groups the rows."
        )
    if not ((events > 0) & (events < n)).any():
        raise OddsmithError(
            f"The outcome never varies within a group in {column!r}, so the SD of {term} would be "
            "infinite. Fit one row for each group, with no random intercept."
        )


def _posteriors(parameters: Floats, block: GroupedBlock) -> Floats:
    """Each group's mode and its standard error, and its log-likelihood there."""
    (log_odds,), sd = block.log_odds(parameters[np.newaxis, :-1]), parameters[-1]
    modes = find_modes(log_odds, sd, block)
    log_odds = log_odds + block.by_row(sd * modes.z)
    logliks = block.by_group(block.yes * log_odds - block.totals * np.logaddexp(0, log_odds))
    return np.array([sd * modes.z + 0.0, sd / np.sqrt(modes.precision), logliks])
