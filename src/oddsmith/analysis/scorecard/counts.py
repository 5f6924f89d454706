"""Goods and bads by score, by bin and by group, from one pass over a table."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.analysis.performance.by_group import MAX_GROUPS
from oddsmith.analysis.performance.evaluation_data import (
    OutcomeColumns,
    grouping,
    outcome_plan,
    read_with_codes,
)
from oddsmith.analysis.tables.points_tables import summed_points
from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.design.learning.learn_design import check_named_levels_exist
from oddsmith.design.model_frame import RowCounts, encode_rows
from oddsmith.design.outcome_levels import refuse_other_answers
from oddsmith.design.plan import Plan
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.functions import MISSING_LEVEL
from oddsmith.formula.levels import as_levels, level_key
from oddsmith.formula.tree import Call, Node, unparse
from oddsmith.io.source import Source
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.prediction import Predictor, UnscoredRows


@dataclass(frozen=True)
class ScoreCounts:
    """The scores that occur, in increasing order, with the weighted goods and bads at each."""

    scores: Array
    goods: Floats
    bads: Floats
    predicted: Floats  # The card's probability of a bad.

    @staticmethod
    def of(points: Points, bads: Floats, goods: Floats) -> "ScoreCounts":
        """From the counts at each of the totals that the card can reach."""
        occurs = goods + bads > 0
        scores = np.array(points.totals.points)[occurs]
        predicted = sigmoid(points.log_odds_at_zero + points.log_odds_per_point * scores)
        return ScoreCounts(scores, goods[occurs], bads[occurs], predicted)

    @property
    def n(self) -> Floats:
        return self.goods + self.bads


@dataclass(frozen=True)
class ScoredSample:
    """`notes` say what the rows are, and include the `warnings`."""

    overall: ScoreCounts
    groups: dict[str, ScoreCounts]
    bins: Floats  # (bads and goods, all the card's bins end to end)
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Sums:
    by_score: dict[str, Floats]  # For each group: (bads and goods, the reachable totals).
    spellings: dict[str, str]  # Of the groups, which go by their `level_key`.
    by_bin: Floats
    observations: float  # Those with an outcome and a score.
    tally: RowCounts
    unscored: UnscoredRows
    left_out: int

    def __add__(self, other: "_Sums") -> "_Sums":
        by_score = dict(self.by_score)
        for key, counts in other.by_score.items():
            by_score[key] = by_score.get(key, 0) + counts
        _check_groups(len(by_score))
        return _Sums(
            by_score,
            other.spellings | self.spellings,
            self.by_bin + other.by_bin,
            self.observations + other.observations,
            self.tally + other.tally,
            self.unscored + other.unscored,
            self.left_out + other.left_out,
        )


def development_sample(model: FittedModel) -> ScoredSample:
    """The fitting rows, from the counts that the model keeps."""
    points, factors = model.origin_as(Points), model.design.factors
    counts = ScoreCounts.of(
        points, np.array(points.totals.event_weights), np.array(points.totals.non_event_weights)
    )
    n, bads = (np.array([x for f in factors for x in getattr(f, name)]) for name in ("n", "events"))
    notes = ["Development sample, so the figures are optimistic."]
    notes += weighting_notes(points, model.design.plan.special.weights)
    return ScoredSample(counts, {}, np.array([bads, n - bads]), tuple(notes))


def weighting_notes(points: Points, weights: str | None) -> list[str]:
    if weights is None:
        return []
    if points.population is None or not weights.startswith("population_rate"):
        return [f"Counts are weighted by {weights}."]
    return [
        "These rows count as oversampled, and have the weights that take the development sample "
        f"to a bad rate of {100 * points.population.rate:.3g}%."
    ]


def scored_sample(
    model: FittedModel, source: Source, columns: OutcomeColumns, by: str | None = None
) -> ScoredSample:
    """`by` is a column or an expression, whose values are the groups."""
    points, (plan, warnings) = model.origin_as(Points), outcome_plan(model, source, columns)
    assert plan.outcome is not None
    group, plans = grouping(plan, source, by)
    sums = read_with_codes(
        lambda batches: batches.fold(partial(_sums, Predictor(model), plan, group)),
        source.with_missing_rules(model.missing_rules),
        plans,
        model.design.plan.predictors,
    )
    if columns.get("outcome") is not None or columns.get("event") is not None:
        check_named_levels_exist(plan, sums.tally, source)
    refuse_other_answers(plan.outcome, sums.tally.outcome_levels)
    if sums.left_out:
        why = replace(
            sums.unscored, missing=Counter(sums.tally.missing_by_column) | sums.unscored.missing
        )
        rows = pluralize(sums.tally.rows, "row")
        warnings += (f"Left out {sums.left_out:,} of {rows}: {why.causes()}.",)
    total = sum(sums.by_score.values(), np.zeros((2, len(points.totals.points))))
    if not total.any():
        raise OddsmithError(
            " ".join(["No row has both an outcome and a score.", *warnings[-1:], "Check the data."])
        )
    scale = sums.observations / total.sum()  # To a mean weight of 1.
    groups = {
        sums.spellings[key]: ScoreCounts.of(points, *counts * scale)
        for key, counts in sums.by_score.items()
        if counts.any()
    }
    notes = (*weighting_notes(points, plan.special.weights), *warnings)
    overall = ScoreCounts.of(points, *total * scale)
    return ScoredSample(overall, groups, sums.by_bin * scale, notes, warnings)


def _sums(predictor: Predictor, plan: Plan, group: Node | None, batch: Batch) -> _Sums:
    model, rows = predictor.model, encode_rows(plan, batch)
    levels, _, no_score, unscored = predictor.factor_values(batch)
    scores = summed_points(model, levels, no_score, batch.n_rows)
    places, left_out = rows.batch_positions, rows.row_counts.dropped
    tally = rows.row_counts
    if no_score is not None:
        scored = np.flatnonzero(~no_score[places])
        left_out += len(places) - len(scored)
        rows, places = rows.take(scored), places[scored]
    outcomes = rows.weighted_outcomes()

    def counted(codes: Array, size: int) -> Floats:
        return np.array([np.bincount(codes, each, size) for each in outcomes], np.float64)

    totals = np.array(model.origin_as(Points).totals.points)
    at, labels = np.searchsorted(totals, scores[places]), [""]
    if group is not None:
        column = as_levels(Evaluator(batch).value(group))
        present, codes = np.unique(column.values[places], return_inverse=True)
        _check_groups(len(present), group)
        labels = [column.labels[x] if x >= 0 else MISSING_LEVEL for x in present]
        at += codes * len(totals)
    counts = counted(at, len(labels) * len(totals)).reshape(2, len(labels), len(totals))
    by_score: dict[str, Floats] = {}
    for position, key in enumerate(map(level_key, labels)):
        by_score[key] = by_score.get(key, 0) + counts[:, position]
    factors = zip(model.design.factors, levels, strict=True)
    by_bin = np.hstack([np.zeros((2, 0)), *(counted(x[places], f.n_levels) for f, x in factors)])
    observations = float(rows.with_special("weights", None).case_weights().sum())
    spellings = {level_key(label): label for label in labels}
    return _Sums(by_score, spellings, by_bin, observations, tally, unscored, left_out)


def _check_groups(count: int, group: Node | None = None) -> None:
    if count > MAX_GROUPS:
        name = "by=" if not isinstance(group, Call) else repr(unparse(group.arguments[0]))
        raise OddsmithError(
            f"{name} has more than {MAX_GROUPS} values, which is the most groups. Group them, as "
            "in by='bins(age, [25, 62])' or by='age >= 62'."
        )
