"""The performance of a multinomial or ordinal model, overall and for each outcome level.

The rows hold each level's predicted log odds. A level against the rest, or the levels either side
of a cut, are a binary outcome, and are measured as one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.outcome_tables import outcome_labels, stack_by_outcome
from oddsmith.analysis.performance.discrimination import (
    RankedOutcomes,
    auc_and_ks,
    rank_groups,
    rank_outcomes,
)
from oddsmith.analysis.performance.evaluation_data import EvaluationData
from oddsmith.analysis.performance.metrics import (
    FURTHER_LABELS,
    MEASURES,
    Estimated,
    Influence,
    MeasureEstimate,
    Measures,
    approximation_notes,
    auc_variance,
    calibration_intercept,
    calibration_slope,
    further_measures,
)
from oddsmith.analysis.performance.predicted_outcomes import (
    PredictedOutcomes,
    level_log_losses,
    outcome_totals,
)
from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.design import Design
from oddsmith.design.model_frame import Rows
from oddsmith.design.outcome import OrdinalOutcome
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.inference.wald import wald_intervals
from oddsmith.model.model import FittedModel

_MEASURES = MEASURES | {
    "mean_auc": ("Mean AUC", 0.0, 1.0),
    "c_statistic": ("C statistic", 0.0, 1.0),
    "rps": ("Ranked probability score", 0.0, 1.0),
    "brier": ("Brier score", 0.0, 2.0),
    "accuracy": ("Accuracy", 0.0, 1.0),
    "cumulative_auc": ("AUC, level or higher", 0.0, 1.0),
}
_MEASURES |= {name: (label, 0.0, np.inf) for name, label in FURTHER_LABELS.items()}
_PLACEMENT_GROUPS = 100_000  # Kept for each level, for the C statistic's standard error.

Split = Callable[[Rows], Rows]  # From many levels to a binary outcome with its log odds.


def _binary(rows: Rows, log_odds: Floats, event: Mask) -> Rows:
    response = event if rows.totals is None else event * rows.totals
    return Rows((log_odds,), (None,), response, rows.totals, rows.special)


def _level_against_rest(level: int, rows: Rows) -> Rows:
    return _binary(rows, rows.values[level], rows.response == level)


def _level_or_higher(level: int, rows: Rows) -> Rows:
    logs = -np.logaddexp(0, -np.array(rows.values))
    log_odds = np.logaddexp.reduce(logs[level:]) - np.logaddexp.reduce(logs[:level])
    return _binary(rows, log_odds, rows.response >= level)


def _level_against_lower(level: int, rows: Rows) -> Rows:
    """Ranked by the top level's log odds, which are the linear predictor less a constant."""
    both = _binary(rows, rows.values[-1], rows.response == level)
    return both.take(np.flatnonzero(rows.response <= level))


def _split(predictions: PredictedOutcomes, split: Split) -> PredictedOutcomes:
    rows = predictions.rows.map(split)
    return replace(predictions, rows=rows, totals=rows.fold(outcome_totals))


class _Comparison(NamedTuple):
    """One level's part in an overall C statistic."""

    level: int
    auc: float
    weight: float
    ranking: RankedOutcomes


@dataclass(frozen=True)
class LevelMeasures(Measures):
    """In order: the C statistic, the mean losses, and by level the AUCs, intercepts and slopes."""

    design: Design
    given_labels: Mapping[str, str] | None = None  # As `labels=` gives them.

    @property
    def ordered(self) -> bool:
        return isinstance(self.design.plan.outcome, OrdinalOutcome)

    @lazy
    def levels(self) -> dict[str, str]:
        return outcome_labels(self.design, self.given_labels)

    @property
    def calibration_splits(self) -> dict[str, Split]:
        return {x: partial(_level_against_rest, at) for at, x in enumerate(self.levels)}

    @property
    def roc_splits(self) -> dict[str, Split]:
        if not self.ordered:
            return self.calibration_splits
        return {x: partial(_level_or_higher, at) for at, x in enumerate(self.levels) if at}

    @lazy
    def keys(self) -> list[tuple[str, str]]:
        """Each measure, and its outcome level or else an empty string."""
        overall = ["c_statistic", "rps"] if self.ordered else ["mean_auc"]
        calibration = ("calibration_intercept", "calibration_slope")
        return [
            *((name, "") for name in (*overall, "brier", "log_loss", "accuracy")),
            *(("cumulative_auc" if self.ordered else "auc", x) for x in self.roc_splits),
            *((name, level) for name in calibration for level in self.levels),
        ]

    @property
    def labels(self) -> list[str]:
        return [_MEASURES[name][0] + (x and f" ({self.levels[x]})") for name, x in self.keys]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.keys]

    @property
    def overall(self) -> dict[str, str]:
        return {name: _MEASURES[name][0] for name, level in self.keys if not level}

    @property
    def discrimination_labels(self) -> list[str]:
        pairs = zip(self.keys, self.labels, strict=True)
        return [self.labels[0], *(label for (name, x), label in pairs if x and "auc" in name)]

    def clip(self, values: Floats) -> Floats:
        low, high = np.array([_MEASURES[name][1:] for name, _ in self.keys]).T
        return np.asarray(np.clip(values, low, high))

    def table(
        self,
        title: str,
        columns: Mapping[str, Array],
        shown: Sequence[DisplayColumn],
        notes: Sequence[str],
        further: Sequence[tuple[str, str]] = (),
    ) -> TableData:
        names, levels = np.array([*self.keys, *further], object).T
        words = {at: _MEASURES[name][0] for at, name in enumerate(names)}
        outcomes = {at: self.levels[level] for at, level in enumerate(levels) if level}
        meaning = (
            "The C statistic is the share of pairs at different levels that the model puts in "
            "order. Calibration is of each level against the rest."
            if self.ordered
            else "AUCs and calibration are of each level against the rest."
        )
        return TableData(
            title,
            {"measure": names, "outcome": levels, **columns},
            (
                DisplayColumn("Measure", "measure", overrides=words),
                DisplayColumn("Outcome", "outcome", overrides=outcomes),
                *shown,
            ),
            (*notes, f"{meaning} The Brier score is summed over the levels, so it is at most 2."),
        )

    def estimates(self, predictions: PredictedOutcomes, *, calibrated: bool = False) -> Floats:
        overall, *aucs = self.discrimination(predictions)
        calibration = [each.estimate for each in self._calibration(predictions, predictions)]
        return np.array([overall, *self._mean_losses(predictions), *aucs, *calibration])

    def discrimination(self, predictions: PredictedOutcomes) -> Floats:
        """The C statistic, then the AUC of each of `roc_splits`."""
        comparisons = self._comparisons(predictions)
        aucs = dict.fromkeys(range(self.ordered, len(self.levels)), np.nan)
        if self.ordered:
            splits = (_split(predictions, each) for each in self.roc_splits.values())
            aucs = {at: _auc(each, False).estimate for at, each in zip(aucs, splits, strict=True)}
        else:
            aucs |= {each.level: each.auc for each in comparisons}
        return np.array([_concordance(comparisons), *aucs.values()])

    def influence(self, predictions: PredictedOutcomes) -> tuple[Floats, Influence]:
        comparisons, means = self._comparisons(predictions), self._mean_losses(predictions)
        influence = partial(self._influence, comparisons, means, predictions.totals.weight)
        return np.array([_concordance(comparisons), *means]), influence

    def with_errors(self, predictions: PredictedOutcomes, centred: PredictedOutcomes) -> Estimated:
        """All the measures. The calibration slopes are of the `centred` predictions."""
        overall, influence = self.influence(predictions)
        errors, df = np.full(len(overall), np.nan), np.inf
        if predictions.totals.n > 1:
            covariance = predictions.joint_covariance(influence, len(overall))
            errors, df = covariance.std_errors, covariance.df
        by_level = [_auc(_split(predictions, each), True) for each in self.roc_splits.values()]
        by_level += self._calibration(predictions, centred)
        notes = tuple(
            f"{self.levels[outcome]}: {note}"
            for (_, outcome), each in zip(self.keys[len(overall) :], by_level, strict=True)
            for note in each.notes
        )
        estimates = np.append(overall, [each.estimate for each in by_level])
        return Estimated(estimates, np.append(errors, [x.std_error for x in by_level]), df, notes)

    def performance_table(self, data: EvaluationData, level: float) -> TableData:
        estimates, errors, df, notes = self.with_errors(data.predictions, data.predictions)
        wald, further = wald_intervals(estimates, errors, df, level), []
        for split in self.calibration_splits.values():
            binary = _split(data.predictions, split)
            ranking = rank_outcomes(binary) if binary.totals.both_outcomes else None
            further.append(further_measures(binary, ranking, df, level))
        usual = [estimates, self.clip(wald.lower), self.clip(wald.upper)]
        figures = np.hstack([usual, np.stack(further, axis=-1).reshape(3, -1)])
        heading = interval_heading("Estimate", level)
        return self.table(
            data.title("performance"),
            dict(zip(("estimate", "lower", "upper"), figures, strict=True)),
            [DisplayColumn(heading, "estimate", Format.NUMBER, ("lower", "upper"))],
            [*data.notes, *notes],
            [(name, outcome) for name in FURTHER_LABELS for outcome in self.levels],
        )

    def curves(
        self, table: Callable[[EvaluationData], TableData], data: EvaluationData, *, roc: bool
    ) -> TableData:
        """A binary outcome's ROC or calibration `table`, for each level that has one."""
        tables, labels = [], {}
        for level, split in (self.roc_splits if roc else self.calibration_splits).items():
            if (binary := _split(data.predictions, split)).totals.both_outcomes:
                labels[level] = self.levels[level] + " or higher" * (roc and self.ordered)
                own = table(replace(data, predictions=binary, notes=()))
                notes = (*data.notes, *(f"{labels[level]}: {each}" for each in own.notes))
                tables.append(replace(own, notes=notes))
        if not tables:
            raise OddsmithError(
                f"This curve needs rows at two levels or more, but these data have {data.notes[0]} "
                "Check the outcome and any filter on the data."
            )
        return stack_by_outcome(tables, labels)

    def _comparisons(self, predictions: PredictedOutcomes) -> list[_Comparison]:
        """Each level against the rest, weighted equally; or against the lower ones, by pairs."""
        split = _level_against_lower if self.ordered else _level_against_rest
        found = []
        for level in range(self.ordered, len(self.levels)):
            if (binary := _split(predictions, partial(split, level))).totals.both_outcomes:
                ranking, pairs = rank_outcomes(binary), binary.totals.yes * binary.totals.no
                auc = float(auc_and_ks(ranking.yes, ranking.no)[0])
                found.append(
                    _Comparison(level, auc, pairs if self.ordered else 1, _coarse(ranking))
                )
        return found

    def _calibration(
        self, predictions: PredictedOutcomes, centred: PredictedOutcomes
    ) -> Iterator[MeasureEstimate]:
        for rows, estimate in ((predictions, calibration_intercept), (centred, _slope)):
            for split in self.calibration_splits.values():
                binary = _split(rows, split)
                yield estimate(binary) if binary.totals.both_outcomes else MeasureEstimate()

    def _mean_losses(self, predictions: PredictedOutcomes) -> Floats:
        sums = predictions.rows.fold(lambda rows: self._losses(rows) @ rows.case_weights())
        return np.asarray(sums / (predictions.totals.weight or np.nan))

    def _losses(self, rows: Rows) -> Floats:
        """Each row's ranked probability score if ordered, Brier score, log loss and correctness."""
        log_odds, observed = np.array(rows.values), (rows.response, np.arange(len(rows)))
        errors = sigmoid(log_odds)
        errors[observed] = -sigmoid(-log_odds[observed])
        ranked = [np.square(errors.cumsum(axis=0)[:-1]).mean(axis=0)] if self.ordered else []
        correct = log_odds.argmax(axis=0) == rows.response
        return np.array([*ranked, np.square(errors).sum(axis=0), level_log_losses(rows), correct])

    def _influence(
        self, comparisons: list[_Comparison], means: Floats, weight: float, rows: Rows
    ) -> Floats:
        """Each row's influence on the overall measures."""
        overall, total = _concordance(comparisons), sum(each.weight for each in comparisons)
        concordance = np.zeros(len(rows))
        for level, auc, share, ranking in comparisons:
            groups = rank_groups(ranking.lower_edges, rows.values[-1 if self.ordered else level])
            centre, event = overall if self.ordered else auc, rows.response == level
            sides = event, rows.response < level if self.ordered else ~event
            counts = ranking.yes.sum(), ranking.no.sum()
            for side, places, count in zip(sides, ranking.placements(), counts, strict=True):
                concordance += side * (places[groups] - centre) * (share / total / count)
        return np.vstack([concordance, (self._losses(rows) - means[:, np.newaxis]) / weight])


def measures_of(model: FittedModel) -> Measures:
    return LevelMeasures(model.design) if model.design.response else Measures()


def _concordance(comparisons: list[_Comparison]) -> float:
    total = sum(each.weight for each in comparisons)
    return sum(each.auc * each.weight for each in comparisons) / (total or np.nan)


def _coarse(ranking: RankedOutcomes) -> RankedOutcomes:
    starts = np.arange(0, len(ranking.yes), len(ranking.yes) // _PLACEMENT_GROUPS + 1)
    yes, no = (np.add.reduceat(each, starts) for each in (ranking.yes, ranking.no))
    return RankedOutcomes(ranking.lower_edges[starts], yes, no, exact=False)


def _auc(binary: PredictedOutcomes, with_error: bool) -> MeasureEstimate:
    if not binary.totals.both_outcomes:
        return MeasureEstimate()
    ranking = rank_outcomes(binary)
    auc = float(auc_and_ks(ranking.yes, ranking.no)[0])
    variance = auc_variance(binary, ranking, auc) if with_error else np.nan
    return MeasureEstimate(auc, np.sqrt(variance), approximation_notes(ranking))


def _slope(binary: PredictedOutcomes) -> MeasureEstimate:
    return calibration_slope(binary, rank_outcomes(binary))
