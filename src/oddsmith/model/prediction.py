"""A model's predictions for each row of a batch, or the reason that a row has none."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind, Mask
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.lazy import lazy
from oddsmith.design.design import Factor, Role
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, missing_rows
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.formula.evaluate import Evaluator, union_masks
from oddsmith.formula.levels import lookup_by_code
from oddsmith.formula.tree import Name
from oddsmith.io.source import Source, normalize_name
from oddsmith.model.model import FittedModel

_MAX_EXAMPLES = 6  # Of unseen levels, kept for each factor.
_MAX_CAUSES = 12

Store = Callable[[Floats, Floats], None]


@dataclass(frozen=True)
class UnscoredRows:
    """How many rows got no prediction, and why."""

    n_rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    # A few levels of each factor.
    unseen_levels: dict[str, frozenset[str]] = field(default_factory=dict)
    not_estimable: frozenset[str] = frozenset()

    def __add__(self, other: "UnscoredRows") -> "UnscoredRows":
        unseen = dict(self.unseen_levels)
        for name, levels in other.unseen_levels.items():
            unseen[name] = frozenset(sorted(levels | unseen.get(name, levels))[:_MAX_EXAMPLES])
        return UnscoredRows(
            self.n_rows + other.n_rows,
            self.missing + other.missing,
            unseen,
            self.not_estimable | other.not_estimable,
        )

    def sentence(self) -> str:
        return f"No prediction (NaN) for {pluralize(self.n_rows, 'row')}: {self.causes()}."

    def causes(self) -> str:
        causes = [
            f"{name!r} is missing in {pluralize(rows, 'row')}"
            for name, rows in self.missing.items()
        ]
        for name, levels in self.unseen_levels.items():
            shown = join_words(map(repr, sorted(levels)), _MAX_EXAMPLES - 1).replace(
                "1 more", "more"
            )
            causes.append(f"{name!r} has {shown}, never seen in fitting")
        if self.not_estimable:
            causes.append(
                f"the fit left {join_words(sorted(self.not_estimable))} aliased, so it does not "
                "determine the combination in some rows"
            )
        return "; ".join(causes[:_MAX_CAUSES])


def prediction_columns(model: FittedModel, source: Source) -> dict[str, Kind]:
    """What to read of new rows: the predictors, and a random intercept's column if they have it."""
    plan, group = model.design.plan, model.design.plan.special.group
    if group is None or normalize_name(group) not in map(normalize_name, source.names):
        return plan.predictors
    # A new group may have a name, though those of the fit were all numbers.
    kind = Kind.TEXT if plan.kinds[group] is Kind.NUMBER else plan.kinds[group]
    return {group: kind} | plan.predictors


class Predictor:
    """Applies a model to batches of its plan's `predictors`, read with its missing-value rules."""

    def __init__(self, model: FittedModel, builder: DesignMatrixBuilder | None = None) -> None:
        """An existing `builder` is reused if it is of the same design."""
        self.model, self._given_builder = model, builder
        self._coefficients = model.prediction_coefficients

    @lazy
    def builder(self) -> DesignMatrixBuilder:
        design, given = self.model.design, self._given_builder
        return given if given and given.design is design else DesignMatrixBuilder(design)

    def probabilities(self, batch: Batch) -> tuple[Floats, UnscoredRows]:
        """The event's probability, (n,); or with L outcome levels, that of each, (L, n)."""
        if self.model.random_effects is not None:
            log_odds, unscored = self.log_odds(batch)
            return sigmoid(log_odds), unscored
        of_matrix = partial(self.model.family.probabilities, self._coefficients)
        values, unscored = self.apply(batch, of_matrix)
        return values[0] if len(values) == 1 else values, unscored

    def log_odds(self, batch: Batch) -> tuple[Floats, UnscoredRows]:
        """The logits of `probabilities`."""
        values, unscored = self.apply(batch, self.linear_predictor)
        name = self.model.design.plan.special.group
        groups = Evaluator(batch).column(name) if name and name in batch.columns else None
        return self.with_groups(values[0], groups) if len(values) == 1 else values, unscored

    def with_groups(self, log_odds: Floats, groups: Column | None) -> Floats:
        """From the linear predictor to log odds that allow for any random intercept."""
        effects, sd = self.model.random_effects, self._coefficients[-1]
        return log_odds if effects is None else effects.log_odds(log_odds, sd, groups)

    def log_odds_of_rows(self, rows: Rows) -> Floats:
        """For rows that are recoded to the design; NaN where aliasing leaves them undetermined."""
        values, undetermined = self.apply_to_values(
            list(rows.values), rows.offset, len(rows), self.linear_predictor
        )
        if undetermined is not None:
            values[:, undetermined.any(axis=0)] = np.nan
        groups = rows.special.get("group")
        return self.with_groups(values[0], groups) if len(values) == 1 else values

    def linear_predictor(self, matrix: DesignMatrix) -> Floats:
        """x'b + offset for each row, (1, n); with L levels, each one's log odds, (L, n)."""
        return self.model.family.log_odds(self._coefficients, matrix)

    def apply(
        self,
        batch: Batch,
        function: Callable[[DesignMatrix], Floats],
        out: Floats | None = None,
        store: Store = np.copyto,
    ) -> tuple[Floats, UnscoredRows]:
        """`function` of the batch's design matrix, (m, n), with NaN in rows that have no score.

        `store` fills a block's columns of `out` from its result.
        """
        values, offset, bad, unscored = self.factor_values(batch)
        results, undetermined = self.apply_to_values(
            values, offset, batch.n_rows, function, out, store
        )
        names: frozenset[str] = frozenset()
        if undetermined is not None:
            if bad is not None:
                undetermined &= ~bad
            columns = self.model.aliases.columns[undetermined.any(axis=1)]
            names = frozenset(self.model.design.names[at] for at in columns)
            bad = union_masks(bad, np.asarray(undetermined.any(axis=0)))
        if bad is None:
            return results, unscored
        results[:, bad] = np.nan
        return results, UnscoredRows(
            int(np.count_nonzero(bad)), unscored.missing, unscored.unseen_levels, names
        )

    def apply_to_values(
        self,
        values: list[Array],
        offset: Floats | None,
        rows: int,
        function: Callable[[DesignMatrix], Floats],
        out: Floats | None = None,
        store: Store = np.copyto,
    ) -> tuple[Floats, Mask | None]:
        """`function` of the design matrix, block by block, and where it is not estimable.

        The mask has a row for each aliased column: where x is not orthogonal to its null vector.
        """
        aliases, slices, not_estimable = self.model.aliases, self.builder.block_slices(rows), []
        for block in slices:
            matrix = self.builder.matrix(
                [each[block] for each in values],
                len(range(rows)[block]),
                None if offset is None else offset[block],
            )
            part = function(matrix)
            if out is None:
                out = part if len(slices) == 1 else np.empty((len(part), rows))
            if out is not part:
                store(out[:, block], part)
            if len(aliases.columns):
                distances = np.abs(matrix.matvec(aliases.null_vectors))
                not_estimable.append(distances > aliases.tolerances[:, np.newaxis])
        assert out is not None
        return out, np.concatenate(not_estimable, axis=1) if not_estimable else None

    def factor_values(
        self, batch: Batch
    ) -> tuple[list[Array], Floats | None, Mask | None, UnscoredRows]:
        """Each factor's values, the offset, and the rows in which one is missing or unseen."""
        design = self.model.design
        evaluator = Evaluator(batch)
        offset = design.plan.special.offset
        nodes = [factor.node for factor in design.factors] + (
            [] if offset is None else [Name(offset)]
        )
        columns = [evaluator.value(node) for node in nodes]
        bad, missing = missing_rows(evaluator, nodes, columns)
        unseen: dict[str, frozenset[str]] = {}

        def level_codes(category: Factor, column: Column) -> Array:
            nonlocal bad
            if column.missing_mask is None and column.labels == category.levels:
                return column.values
            positions = category.level_indices(column.labels)
            codes = lookup_by_code(positions, 0, column.values)
            if (positions < 0).any() and (new := codes < 0).any():
                present = np.flatnonzero(np.bincount(column.values[new]))
                unseen[category.name] = frozenset(
                    sorted(column.labels[at] for at in present)[:_MAX_EXAMPLES]
                )
                bad = union_masks(bad, new)
            return codes

        values = [
            level_codes(factor, column) if factor.role is Role.CATEGORY else column.values
            for factor, column in zip(design.factors, columns, strict=False)
        ]
        for node, category in {each.node: each for each in self.model.seen_levels.values()}.items():
            level_codes(category, evaluator.value(node))
        return (
            values,
            None if offset is None else columns[-1].floats(),
            bad,
            UnscoredRows(0 if bad is None else int(np.count_nonzero(bad)), missing, unseen),
        )
