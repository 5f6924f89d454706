"""The evidence for a scorecard: gains, cut-offs, groups, stability and its regression."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, Self, Unpack, cast

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.performance.evaluation_data import (
    EvaluationData,
    OutcomeColumns,
    outcome_plan,
)
from oddsmith.analysis.scorecard import card_tables, strategy
from oddsmith.analysis.scorecard.counts import ScoredSample, development_sample, scored_sample
from oddsmith.analysis.tables.stability import population_shifts, stability_by_bin, stability_table
from oddsmith.api.analyses import Analyses
from oddsmith.api.predict import warn_unscored
from oddsmith.api.table import Table
from oddsmith.core.batch import Batch, Floats, Kind
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.table import distinct_names
from oddsmith.core.temporary_files import PathLike
from oddsmith.formula.tree import columns_in
from oddsmith.io.open_source import open_source
from oddsmith.io.source import Source, normalize_name
from oddsmith.model.points import Points
from oddsmith.model.population import PopulationWeighted, count_bads_and_goods, outcome_only
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.present.formatting import format_table
from oddsmith.present.terminal import cells_text
from oddsmith.search.candidates.search_plan import check_number

_MAX_SCORE = 1e9


class SampleColumns(OutcomeColumns, total=False):
    oversampled: bool | None


class UnabridgedTable(Table):
    """A card is of no use without its middle rows, so it is never cut to fit a screen."""

    def __repr__(self) -> str:
        return cells_text(format_table(self.data))

    def _repr_html_(self) -> str:
        from oddsmith.present.tables.html import TABLE_CSS, cells_html

        return f"<style>{TABLE_CSS}</style>\n{cells_html(format_table(self.data))}"


class ScorecardEvidence(Analyses):
    _oversampled: bool | None = None  # How all new rows were sampled: see `_with_sampling`.

    def gains(
        self, data: Any = None, bands: int | Iterable[int] = 10, **columns: Unpack[SampleColumns]
    ) -> Table:
        """Goods, bads, lift and KS by score band, from the lowest scores up.

        Args:
            data: Rows with outcomes; by default the development sample.
            bands: How many bands of about equal size, or the scores at which they start.
            columns: As in `performance`. For a card with a `population_rate`, `oversampled=`
                says whether the rows were sampled as the development sample was. It is
                required unless their bad rate leaves no doubt.

        >>> card = om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20})
        >>> card.gains()["bads"]
        array([20.,  0.])
        """
        return Table(strategy.gains_table(self._sample(data, columns), _checked_bands(bands)))

    def cutoffs(
        self,
        data: Any = None,
        gain: float = 1,
        loss: float = 5,
        *,
        step: int | None = None,
        **columns: Unpack[SampleColumns],
    ) -> Table:
        """The approval rate, bad rate and profit of approving scores at or above each cut-off.

        Profit is `gain` for each good approved, less `loss` for each bad. Cut-offs are `step`
        points apart, by default about 20 of them, and include the best. See `gains` for `data`.

        >>> card = om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20})
        >>> float(card.cutoffs()["profit"].max())
        20.0
        """
        check_number("gain", gain, 0, 1e15)
        check_number("loss", loss, 0, 1e15)
        if step is not None:
            check_number("step", step, 1, _MAX_SCORE, whole=True)
        sample = self._sample(data, columns)
        return Table(strategy.cutoffs_table(sample, gain, loss, step and int(step)))

    def by_group(
        self, data: Any, by: str, cutoff: float, **columns: Unpack[SampleColumns]
    ) -> Table:
        """Each group's bad rate, Gini and KS, and at `cutoff` its approval and error rates.

        `by` is a column, which need not be on the card, or a term such as `"age >= 62"`.

        >>> rows = {"x": [1, 9] * 20, "y": [0, 1] * 20, "sex": ["f", "f", "f", "m"] * 10}
        >>> om.scorecard("y ~ x", rows).by_group(rows, "sex", 500)["approval_rate"].round(2)
        array([0.67, 0.  ])
        """
        check_number("cutoff", cutoff, -_MAX_SCORE, _MAX_SCORE)
        if data is None or not isinstance(by, str):
            raise OddsmithError(
                "by_group needs rows and the name of a column. Give by_group(data, 'sex', 540)."
            )
        return Table(strategy.groups_table(self._sample(data, columns, by), by, cutoff))

    def stability(
        self, data: Any, *, by_bin: bool = False, oversampled: bool | None = None
    ) -> Table:
        """The population stability index of new rows, for the total and for each term.

        Args:
            oversampled: As in `gains`. Rows with no outcome stand for the population.

        >>> score = om.risk_score("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20})
        >>> score.stability({"x": [1, 9, 9, 9]})["psi"].round(3)
        array([0.275, 0.275])
        """
        plan, source = self._record.design.plan, self._source(data)
        present = set(map(normalize_name, source.names))
        assert plan.outcome is not None
        has_outcome = present >= set(map(normalize_name, columns_in(plan.outcome.node)))
        oversampled = self._oversampled if oversampled is None else oversampled
        if oversampled or (has_outcome and self._record.origin_as(Points).population):
            source = self._weighted(source, {"oversampled": oversampled})[0]
            present = set(map(normalize_name, source.names))
        weight_columns = {
            option: x for option, x in plan.special.given.items() if normalize_name(x) in present
        }
        if self._record.spec.special.weights is not None and "weights" not in weight_columns:
            warn(
                f"The fitting rows were weighted by {plan.special.weights!r}, but the new data "
                "have no such column, so each new row counts once. That is right for a whole "
                "population. If they are a sample like the first, add the column."
            )
        batches = source.batches(
            plan.predictors | dict.fromkeys(weight_columns.values(), Kind.NUMBER)
        )
        shifts = population_shifts(self._record, batches, weight_columns)
        return Table(stability_by_bin(shifts) if by_bin else stability_table(shifts))

    def regression(self, *, labels: Mapping[str, str] | None = None) -> Table:
        """The coefficient and VIF of each column's weight of evidence, then the intercept.

        While the card has its rows, `unpenalised` has the plain regression of good on `woe(data)`.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> card.regression()["column"].tolist()
        ['sepal_length', '(intercept)']
        """
        names = DisplayLabels(self._record.design, labels)
        return Table(names.table(card_tables.regression_table(self._record, self._fit)))

    def correlations(self) -> Table:
        """The correlations of the columns' weights of evidence in the development sample.

        >>> om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).correlations()["x"].round(9)
        array([1.])
        """
        return Table(card_tables.correlations_table(self._record))

    def woe(self, data: Any) -> Table:
        """Each row's weight of evidence in each column, as the regression takes it.

        That is the card's, but shrunk in a sparse bin. It is NaN for a level that has no bin.

        >>> om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).woe({"x": [2, 7]})["x"] > 0
        array([ True, False])
        """
        function = partial(card_tables.row_woe, Predictor(self._record))
        values = self._by_row(self._source(data), function)
        return Table(card_tables.woe_table(self._record, values))

    def write_woe(self, data: Any, path: PathLike) -> None:
        """Write each input row, then its `woe` as `age_woe` and so on. See `write_predictions`.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> card.write_woe("examples/iris.csv", "woe.csv")
        """
        from oddsmith.io.writers import write_with_columns

        design, predictor = self._record.design, Predictor(self._record)
        names = [f"{factor.name}_woe" for factor in design.factors]

        def columns(batch: Batch) -> tuple[dict[str, Floats], UnscoredRows]:
            values, unscored = card_tables.row_woe(predictor, batch)
            return dict(zip(names, values, strict=True)), unscored

        source = open_source(data).with_missing_rules(self._record.missing_rules)
        written = write_with_columns(source, design.plan.predictors, columns, names, path, whole=[])
        for note in written.notes:
            warn(note)
        warn_unscored(sum(written.extras, UnscoredRows()))

    def left_out(self, *columns: str) -> Table:
        """The bins of the columns that are not on the card, or of those named.

        >>> rows = {"x": [1, 9] * 20, "z": [1, 1, 2, 2] * 10, "y": [0, 1] * 20}
        >>> set(om.scorecard("y ~ x + z", rows).left_out()["column"])
        {'z'}
        """
        return UnabridgedTable(card_tables.left_out_table(self._record, columns))

    def _with_sampling(self, oversampled: bool | None) -> Self:
        """A copy for a report or command, whose every table of new rows takes `oversampled`."""
        card = object.__new__(type(self))  # copy() would pickle it, which drops the rows.
        vars(card).update(vars(self))
        card._oversampled = self._oversampled if oversampled is None else oversampled
        return card

    def _sample(self, data: Any, columns: SampleColumns, by: str | None = None) -> ScoredSample:
        for name in sorted(columns.keys() & {"cluster", "strata"}):
            raise OddsmithError(f"{name}= is for intervals, and this has none. Take it out.")
        if data is None:
            for name in columns:
                raise OddsmithError(f"{name}= describes data. Give the data to measure on.")
            return development_sample(self._record)
        sample = scored_sample(self._record, *self._weighted(open_source(data), columns), by)
        if sample.warnings:
            warn(" ".join(sample.warnings))
        return sample

    @contextmanager
    def _evaluation_data(
        self, data: Any, columns: OutcomeColumns, by: str | None = None
    ) -> Iterator[EvaluationData]:
        if data is not None:
            data, columns = self._weighted(open_source(data), cast(SampleColumns, columns))
        with super()._evaluation_data(data, columns, by) as evaluated:
            yield evaluated

    def _weighted(self, source: Source, given: SampleColumns) -> tuple[Source, OutcomeColumns]:
        """Rows that were oversampled as the development sample was get its weights."""
        columns, population = given.copy(), self._record.origin_as(Points).population
        oversampled = columns.pop("oversampled", self._oversampled)
        if oversampled not in (None, False, True):
            raise OddsmithError(f"oversampled is True or False, not {oversampled!r}.")
        if population is None or columns.get("weights") or columns.get("trials"):
            if oversampled:
                raise OddsmithError(
                    "oversampled=True needs a card with a population_rate, and no weights= or "
                    "trials=. Take it out, or use weights= alone."
                )
            if population:
                columns.setdefault("weights", None)
            return source, columns
        columns["weights"] = None
        plan = outcome_only(outcome_plan(self._record, source, columns)[0])
        if oversampled is None:
            rows = source.with_missing_rules(self._record.missing_rules)
            bads, goods = count_bads_and_goods(plan, rows)
            oversampled = bads + goods > 0 and population.is_oversampled(bads, goods)
        if not oversampled:
            return source, columns
        (name,) = distinct_names(["population_rate"], source.names)
        columns["weights"] = name
        return PopulationWeighted(source, plan, population, name), columns


def _checked_bands(bands: int | Iterable[int]) -> int | list[int]:
    if not isinstance(bands, Iterable):
        check_number("bands", bands, 1, 10_000, whole=True)
        return int(bands)
    starts = list(bands)
    for start in starts:
        check_number("Each score in bands", start, -_MAX_SCORE, _MAX_SCORE, whole=True)
    if not starts or any(low >= high for low, high in pairwise(starts)):
        raise OddsmithError(f"bands lists scores, each above the last: [500, 550], not {starts}.")
    return list(map(int, starts))
