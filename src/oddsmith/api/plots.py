"""A model's plots. Each is a call that makes a table, and one that draws it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.analysis.explain import contributions
from oddsmith.analysis.labels import Labels
from oddsmith.analysis.naming import case_names, pattern_names
from oddsmith.analysis.scatter import sample_by_outcome, thresholds
from oddsmith.api.check_plots import CheckPlots
from oddsmith.api.table import Table
from oddsmith.batch import Array, Kind
from oddsmith.design.design import Design
from oddsmith.errors import OddsmithError, counted, suggestion
from oddsmith.formula.tree import Name
from oddsmith.present.plots import bins, chain, curves, forest, patterns, scatter
from oddsmith.present.plots.canvas import MARKERS
from oddsmith.present.plots.rows import check_rows
from oddsmith.present.progress import showing_progress
from oddsmith.sources.opening import open_source
from oddsmith.sources.stream import Ready
from oddsmith.table import TableData

if TYPE_CHECKING:
    from oddsmith.api.finding import FoundModel
    from oddsmith.api.points import PointsModel

Names = Mapping[str, str] | None
Span = tuple[float, float] | None


class Plots(CheckPlots):
    """What `model.plot` gives. `labels` renames terms and levels, as in `odds_ratios`."""

    def __repr__(self) -> str:
        names = (f"{name}()" for name in dir(self) if not name.startswith("_"))
        return f"Call one of these plots: {', '.join(names)}"

    def forest(
        self,
        crude: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        per: Mapping[str, float | str] | str | None = None,
        labels: Names = None,
        terms: Sequence[str] | None = None,
        references: bool = True,
        xlim: Span = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The odds ratios on a log axis, beside their counts and intervals.

        The first five options are those of `odds_ratios`. `terms` chooses and orders the rows, by
        the names of terms or coefficients. A limit that is infinite, or past `xlim`, is an arrow.

        >>> figure = iris_model.plot.forest(labels={"petal_length >= 5": "Long petal"})
        """
        table = self._model.odds_ratios(crude, interval, level, per=per, labels=labels).data
        rows = np.arange(len(table)) if terms is None else _rows_of(self._design, table, terms)
        rows = rows if references else rows[~table.columns["reference"][rows]]
        if not len(rows):
            raise OddsmithError(
                "There is no odds ratio to plot. Give the model, or terms=, a term."
            )
        check_rows(len(rows), "The forest plot", "Choose some with terms=[...].")
        return forest.forest(self._canvas(ax), table, rows, xlim)

    def odds_table(
        self,
        level: float = 0.95,
        *,
        labels: Names = None,
        xlim: Span = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Each pattern's observed odds ratio, against the one that multiplying gives.

        >>> figure = iris_model.plot.odds_table()
        """
        if self._model.n_patterns == 1:
            raise OddsmithError(
                "The model has no condition or category, so it has no patterns to compare. "
                "Use plot.forest()."
            )
        table = self._model.odds_table(level).data
        check_rows(len(table), "The odds table's plot", "Use plot.forest() or plot.sigmoid().")
        names = pattern_names(self._design, table, Labels(self._design, labels))
        return patterns.odds_table(self._canvas(ax), table, names, xlim)

    def sigmoid(self, *, labels: Names = None, ax: Axes | None = None) -> Figure:
        """The curve from log odds to probability, with each pattern of the odds table on it.

        >>> figure = om.from_odds(0.1, {"smoker": 16, "age >= 65": 15}).plot.sigmoid()
        """
        table, given = self._model.odds_table().data, Labels(self._design, labels)
        names = pattern_names(self._design, table, given) if len(table) <= len(MARKERS) else None
        return patterns.on_sigmoid(self._canvas(ax), table, names, self._outcome)

    def explain(self, case: Any, *, labels: Names = None, ax: Axes | None = None) -> Figure:
        """One prediction as a chain: the baseline odds, times each term's factor.

        >>> figure = iris_model.plot.explain({"petal_length": 5.1, "petal_width": 1.8})
        """
        check_rows(len(self._design.terms), "The chain", "Use explain(), which gives a table.")
        batches = self._model._batches(case)
        if (rows := batches.fold(lambda batch: batch.rows)) != 1:
            raise OddsmithError(
                f"plot.explain() draws one case, and this has {counted(rows, 'row')}. "
                "Give one row, or a dict of single values."
            )
        batch = next(each for each in batches if each.rows)
        parts, unscored = contributions(self._record, Ready(batch))
        if unscored.rows:
            raise OddsmithError(f"{unscored.sentence()} Give a case that the model can score.")
        names = case_names(self._record, batch, Labels(self._design, labels))
        return chain.chain(self._canvas(ax), names, parts[:, 0])

    def scatter(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        data: Any = None,
        labels: Names = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Two columns by outcome, with the model's thresholds drawn in.

        Left out, `x` and `y` are the model's first columns, those with thresholds first. `data`
        gives other rows, or columns that the model does not use. Of many rows, `seed` draws 2,500
        for each outcome.

        >>> figure = iris_model.plot.scatter()
        >>> figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()
        ('petal_length', 'petal_width')
        """
        design, plan, given = self._design, self._design.plan, Labels(self._design, labels)
        if plan.outcome is None:
            raise OddsmithError("A model from known odds has no outcome to plot. Use om.fit.")
        fit = self._model._fitted("plot.scatter() without data=") if data is None else None
        source = open_source(data) if fit is None else fit.source
        kinds = dict(plan.kinds)
        for name in (x, y):
            if name is None or name in kinds:
                continue
            if fit is not None:
                raise OddsmithError(
                    f"The model holds no column {name!r}. {suggestion(str(name), kinds, 'column')} "
                    "For any other column, give the table again with data=."
                )
            kinds[name] = source.field(source.locate(name)).kind
        names = _two_columns(design, x, y)
        with showing_progress():
            batches = source.batches(kinds) if fit is None else fit.batches()
            samples = sample_by_outcome(plan, batches, names, seed)
        if not any(each.rows for each in samples):
            raise OddsmithError(f"No row has an outcome and values of {' and '.join(names)}.")
        orders = {each.name: each.levels for each in design.factors}
        dimensions = [
            scatter.Dimension(
                given.of(name), kinds[name], thresholds(design, name), orders.get(name, ())
            )
            for name in names
        ]
        return scatter.scatter(self._canvas(ax), samples, dimensions, self._outcome)

    def curve(
        self,
        column: str,
        reference: float | None = None,
        values: Iterable[float] | None = None,
        *,
        risk: bool = False,
        at: Mapping[str, object] | None = None,
        level: float = 0.95,
        labels: Names = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The odds ratio along a number, or with `risk` the standardised risk. See `curve`.

        >>> figure = iris_model.plot.curve("petal_width", risk=True)
        """
        label = Labels(self._design, labels).of(column)
        along = partial(self._model.curve, column, reference, at=at, level=level)
        outcome = self._outcome if risk else None
        table = self._with_steps(column, along(values).data, along)
        return curves.curve(self._canvas(ax), table, label, outcome, level, searched=self._found)

    def _with_steps(
        self, column: str, table: TableData, along: Callable[[Array], Table]
    ) -> TableData:
        """A curve with rows just either side of each threshold, so that a step is drawn upright."""
        x, cuts = table.columns["value"], np.array(list(thresholds(self._design, column)))
        sides = np.append(np.nextafter(cuts, -np.inf), np.nextafter(cuts, np.inf))
        if not len(sides := sides[(sides > x.min()) & (sides < x.max())]):
            return table
        more = along(sides).data.columns
        columns = {name: np.append(each, more[name]) for name, each in table.columns.items()}
        return replace(table, columns=columns)

    @property
    def _found(self) -> bool:
        return bool(self._record.searched and self._record.searched.conditions)

    def threshold(
        self, column: str | None = None, *, labels: Names = None, ax: Axes | None = None
    ) -> Figure:
        """For found conditions: the likelihood at each threshold of a column, by default the first.

        >>> found = om.find_conditions("(species == 'virginica') ~ .", "examples/iris.csv")
        >>> figure = found.plot.threshold()
        """
        if self._record.searched is None:
            raise OddsmithError("This model had no search for thresholds. Use om.find_conditions.")
        cut = [x.column for x in self._record.searched.conditions if x.threshold is not None]
        if column is None and not cut:
            raise OddsmithError("The search found no threshold, so there is no curve to plot.")
        column = cut[0] if column is None else column
        table = cast("FoundModel", self._model).threshold_curve(column).data
        return curves.threshold(self._canvas(ax), table, Labels(self._design, labels).of(column))

    def bins(self, *columns: str, ax: Axes | None = None) -> Figure:
        """A scorecard's bins, in all its columns or those named; or a risk score's conditions.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> figure = card.plot.bins()
        """
        if self._record.points is None:
            raise OddsmithError(
                "This model has no card of points. Use om.scorecard or om.risk_score."
            )
        card = cast("PointsModel", self._model).card().data
        names = next(iter(card.columns.values())).tolist()
        if not names:
            raise OddsmithError("The score has no condition, so there is nothing to plot.")
        for name in columns:
            if name not in names:
                hint = suggestion(str(name), dict.fromkeys(names), "name")
                raise OddsmithError(f"{name!r} is not on the card. {hint}")
        rows = np.flatnonzero([not columns or name in columns for name in names])
        check_rows(len(rows), "The card's plot", "Name some columns: plot.bins('age', 'income').")
        return bins.bins(self._canvas(ax), card, rows)

    @property
    def _outcome(self) -> str:
        outcome = self._design.plan.outcome
        return outcome.name if outcome else "the event"


def _rows_of(design: Design, table: TableData, wanted: Sequence[str]) -> Array:
    """The rows of a table of odds ratios that belong to the named terms or coefficients."""
    groups: dict[str, list[int]] = {}
    owners = {design.names[at]: term.name for term in design.terms for at in term.columns}
    names, references = table.columns["term"], table.columns["reference"]
    for row, name in enumerate(names):
        first = names[row + 1] if references[row] else name  # A reference row leads its term.
        for key in {name, owners.get(first, first)}:
            groups.setdefault(key, []).append(row)
    rows = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if name not in groups:
            raise OddsmithError(
                f"terms= names {name!r}, which is not in the model. "
                f"{suggestion(str(name), groups, 'name')}"
            )
        rows += groups[name]
    return np.array(list(dict.fromkeys(rows)), np.intp)


def _two_columns(design: Design, x: str | None, y: str | None) -> list[str]:
    """Columns with thresholds are the most telling, then other numbers, then the rest."""
    plan = design.plan
    coded = {each.name for each in design.factors if each.discrete and each.node == Name(each.name)}
    coded |= {each.name for each in design.factors if each.levels}
    others = sorted(
        (name for name in list(plan.predictors)[:100] if name not in (x, y, plan.options.offset)),
        key=lambda name: (
            not thresholds(design, name),
            plan.kinds[name] in (Kind.TEXT, Kind.FLAG) or name in coded,
        ),
    )
    names = [name or (others.pop(0) if others else None) for name in (x, y)]
    if not any(names):
        raise OddsmithError("The model has no column to plot. Name one with x= and data=.")
    return [name for name in names if name]
