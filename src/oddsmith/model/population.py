"""Weights by outcome that take an oversampled table to its population's bad rate."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import log, sqrt
from typing import Self

import numpy as np

from oddsmith.core.batch import Batch, Column, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import columns_in
from oddsmith.io.source import ColumnInfo, MissingRule, Source

_MATCHING_ODDS_RATIO = 1.5  # Bad rates this close count as the same.
_DRIFT_ODDS_RATIO = 4  # How far a downturn could move a population's odds.


@dataclass(frozen=True)
class Population:
    """The bad rates of a population and of the sample that was drawn from it by outcome."""

    rate: float
    sample_rate: float

    def __post_init__(self) -> None:
        if not (0 < self.rate < 1 and 0 < self.sample_rate < 1):
            raise ValueError("its population's bad rate is not between 0 and 1")

    @property
    def weights(self) -> tuple[float, float]:
        """Of a good and of a bad. Their mean in the sample is 1."""
        return (1 - self.rate) / (1 - self.sample_rate), self.rate / self.sample_rate

    def is_oversampled(self, bads: float, goods: float) -> bool:
        """Whether new rows were sampled as the development sample was. Raises if it is in doubt.

        A population's bad rate drifts, so being nearer to one rate proves nothing. The rows must
        be close to one, and further from the other than drift and chance could take them.
        """
        log_odds = log((bads + 0.5) / (goods + 0.5))
        margin = 2 * sqrt(1 / (bads + 0.5) + 1 / (goods + 0.5))
        gaps = [abs(log_odds - log(x / (1 - x))) for x in (self.sample_rate, self.rate)]
        if min(gaps) <= log(_MATCHING_ODDS_RATIO) and max(gaps) - margin >= log(_DRIFT_ODDS_RATIO):
            return gaps[0] < gaps[1]
        raise OddsmithError(
            f"These rows have a bad rate of {100 * bads / (bads + goods):.3g}%, against "
            f"{100 * self.sample_rate:.3g}% in the card's development sample and "
            f"{100 * self.rate:.3g}% in its population, which does not show how they were sampled. "
            "Give oversampled=True (--oversampled) if they were sampled as the development sample "
            "was, or oversampled=False (--no-oversampled) if they stand for the population."
        )


def outcome_only(plan: Plan) -> Plan:
    """The plan that reads just the outcome and any counts."""
    assert plan.outcome is not None
    names = {*columns_in(plan.outcome.node), *plan.special.given.values()}
    kinds = {name: kind for name, kind in plan.kinds.items() if name in names}
    return replace(plan, terms=Terms((), (), intercept=True), kinds=kinds)


def count_bads_and_goods(plan: Plan, source: Source) -> tuple[float, float]:
    """`plan` has no terms."""
    tally = source.batches(plan.kinds).fold(lambda batch: encode_rows(plan, batch).row_counts)
    return tally.events, tally.n - tally.events


class PopulationWeighted(Source):
    """A sample with one more column, `name`, which holds the weight of each row's outcome."""

    def __init__(self, sample: Source, plan: Plan, population: Population, name: str) -> None:
        self.sample, self._plan, self._population, self._name = sample, plan, population, name
        self.names = (*sample.names, name)

    def field(self, name: str) -> ColumnInfo:
        return ColumnInfo(Kind.NUMBER) if name == self._name else self.sample.field(name)

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        stored = {name: kind for name, kind in kinds.items() if name != self._name}
        batches = self.sample.batches({**self._plan.kinds, **stored})
        return batches.map(partial(_with_weights, self._plan, self._population, self._name))

    def retain(self, names: Iterable[str]) -> Self:
        return self._of(self.sample.retain({*names, *self._plan.kinds} - {self._name}))

    def with_missing_rules(self, rules: Mapping[str, MissingRule]) -> Self:
        return self._of(self.sample.with_missing_rules(rules))

    @property
    def is_repeatable(self) -> bool:
        return self.sample.is_repeatable

    @property
    def is_slow_to_read(self) -> bool:
        return self.sample.is_slow_to_read

    @property
    def notes(self) -> tuple[str, ...]:
        return self.sample.notes

    def _of(self, sample: Source) -> Self:
        same = copy(self)
        same.sample = sample
        return same


def _with_weights(plan: Plan, population: Population, name: str, batch: Batch) -> Batch:
    rows, weights = encode_rows(plan, batch), np.ones(batch.n_rows)
    weights[rows.batch_positions] = np.where(rows.response > 0, *population.weights[::-1])
    return batch.with_columns({name: Column(Kind.NUMBER, weights)})
