"""What a model of whole points can do."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from html import escape
from typing import Any, Unpack

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.scorecard.card_tables import card_beside
from oddsmith.analysis.tables import points_tables
from oddsmith.analysis.tables.points_tables import reason_codes, total_points
from oddsmith.api.model import Model
from oddsmith.api.predict import warn_unscored
from oddsmith.api.scorecard_evidence import SampleColumns, ScorecardEvidence, UnabridgedTable
from oddsmith.api.searched import card_table
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.table import TableData
from oddsmith.core.temporary_files import PathLike
from oddsmith.formula.tree import Call
from oddsmith.io.open_source import open_source
from oddsmith.io.source import Source
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.prediction import Predictor
from oddsmith.model.spec import ModelSpec
from oddsmith.present.plain_text import PlainText
from oddsmith.present.progress_bar import showing_progress
from oddsmith.present.summary import heading_lines
from oddsmith.present.terminal import labelled_text
from oddsmith.search.candidates.search_plan import SearchPlan, check_number, plan_points
from oddsmith.search.scorecard.fit_scorecard import fit_scorecard
from oddsmith.search.scorecard.settings import (
    ScorecardSettings,
    bins_argument,
    by_column,
    same_bins,
)


class PointsModel(ScorecardEvidence, Model):
    """A model whose risk follows from a total of whole points, from `risk_score` or `scorecard`.

    >>> score = om.risk_score("(species == 'virginica') ~ .", "examples/iris.csv", max_conditions=2)
    >>> score.points({"petal_length": 1.4, "petal_width": 0.2})
    array([0.])
    """

    _call: tuple[SearchPlan, ScorecardSettings] | None = None  # A scorecard's, for `rebin`.

    def __init__(self, record: FittedModel, fit: Fit | None = None) -> None:
        super().__init__(record, fit)
        if not record.from_data or not self._points.describes(record.design, record.coefficients):
            raise OddsmithError(
                "The model file is damaged: its points do not match its coefficients. Save the "
                "model again. To change a scorecard, use rebin() or refit()."
            )

    def report(self, path: PathLike, *, oversampled: bool | None = None, **options: Any) -> None:
        """Write the card and its evidence as one .html or .docx file.

        Args:
            oversampled: How `data` were sampled, as in `gains`.
            options: As in `Model.report`: `data`, `tables`, `title`, `labels` and others.

        >>> om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).report("card.html")
        """
        if oversampled is not None and options.get("data") is None:
            raise OddsmithError("oversampled= describes data. Give the data to measure on.")
        Model.report(self._with_sampling(oversampled), path, **options)

    def card(
        self,
        data: Any = None,
        *,
        labels: Mapping[str, str] | None = None,
        **columns: Unpack[SampleColumns],
    ) -> Table:
        """The points of each condition; or of each bin, with its counts and weight of evidence.

        With `data`, a scorecard has those rows' shares and bad rates beside its own. See `gains`.

        >>> om.risk_score("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).card()["condition"]
        array(['x >= 5'], dtype=object)
        """
        names = DisplayLabels(self._record.design, labels)
        if data is None and not columns:
            return UnabridgedTable(names.table(card_table(self._record)))
        self._require("card(data=)")
        return UnabridgedTable(names.table(card_beside(self._record, self._sample(data, columns))))

    def risks(self, step: int = 1) -> Table:
        """The risk at each total, beside the fitting rows' own. `step` counts them in bands.

        >>> om.risk_score("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).risks()["rate"]
        array([0., 1.])
        """
        check_number("step", step, 1, 1_000_000, whole=True)
        return Table(points_tables.risks_table(self._record, self._points, int(step)))

    def points(self, data: Any) -> Any:
        """Each row's total, in order; NaN for a row that cannot be scored.

        A Spark DataFrame gives itself with a column `points`, which has null for NaN.

        >>> om.risk_score("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).points({"x": [2, 7]})
        array([0., 1.])
        """
        return self._column(
            data, "points", partial(total_points, Predictor(self._record)), whole=True
        )

    def reasons(
        self,
        data: Any,
        most: int = 4,
        against: str = "best",
        *,
        labels: Mapping[str, str] | None = None,
    ) -> Table:
        """For each row, the columns or conditions that did most to raise its risk, worst first.

        Each is measured in points, `against` its "best" bin or the fitting rows' "average".

        >>> score = om.risk_score("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20})
        >>> score.reasons({"x": [2, 7]})["reason_1"]
        array([None, 'x >= 5'], dtype=object)
        """
        check_number("most", most, 1, 100, whole=True)
        if against not in ("best", "average"):
            raise OddsmithError(f"against is 'best' or 'average', not {against!r}.")
        names = DisplayLabels(self._record.design, labels)
        table, unscored = reason_codes(self._record, self._batches(data), int(most), against, names)
        warn_unscored(unscored)
        return Table(table)

    def information(self) -> Table:
        """A scorecard's information value for each column, and why any was left out.

        >>> om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).information()["kept"]
        array([ True])
        """
        return Table(points_tables.information_table(self._record, self._points))

    def bins(self) -> dict[str, list[Any]]:
        """A scorecard's edges or groups of levels by column, as `rebin` and `bins=` take them.

        >>> om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).bins()
        {'x': [5]}
        """
        factors = self._record.design.factors
        return {x.name: bins_argument(x.node) for x in factors if isinstance(x.node, Call)}

    def rebin(self, bins: Mapping[str, Sequence[Any]]) -> "PointsModel":
        """A new scorecard from the same call and rows, with your bins for the named columns.

        Searched bins that you hand back unchanged still count as searched, for `validate`.

        >>> om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20}).rebin({"x": [3]}).bins()
        {'x': [3]}
        """
        assert self._call is not None
        search, settings = self._call
        self._rows.batches()  # Refuses data that have changed.
        names = self.information()["column"].tolist()
        own = self.bins()
        edited = by_column("bins", settings.bins, names) | {
            name: given
            for name, given in by_column("bins", bins, names).items()
            if name not in own or not same_bins(given, own[name])
        }
        settings, spec = replace(settings, bins=deepcopy(edited)), self._record.spec
        return built_scorecard(search, settings, self._rows.source, spec.with_settings(bins=edited))

    def refit(self, data: Any, bins: Mapping[str, Sequence[Any]] | None = None) -> "PointsModel":
        """A new scorecard from other rows, with this one's columns, scale and bins, or `bins`.

        >>> old = om.scorecard("y ~ x", {"x": [1, 9] * 20, "y": [0, 1] * 20})
        >>> old.refit({"x": [1, 2, 6, 7] * 20, "y": [0, 0, 1, 0] * 20}).bins()
        {'x': [5]}
        """
        assert self._points.scaling is not None
        rate = self._points.population.rate if self._points.population else None
        settings = ScorecardSettings(
            self._points.scaling, bins=deepcopy(bins), population_rate=rate, strict=False
        )
        if not self._points.items:
            raise OddsmithError(
                "This scorecard has no columns, so it has no bins to refit. Build one from the "
                "new rows with om.scorecard."
            )
        special = self._record.design.plan.special
        special = replace(special, weights=None) if rate else special
        source = open_source(data).with_missing_rules(self._record.missing_rules)
        search = plan_points(self.formula, source, special, None)
        given = {"formula": self.formula, "bins": bins, **asdict(settings.scaling)}
        given |= {"population_rate": rate} if rate else {}
        spec = ModelSpec.from_arguments("scorecard", given | special.given)
        return built_scorecard(search, settings, source, replace(spec, refitted=True))

    def summary(
        self, odds_ratios: Table | None = None, *, labels: Mapping[str, str] | None = None
    ) -> str:
        """What `print` shows: the card and the risk by total; then any table of `odds_ratios`."""
        tables = self._summary_tables() + ([] if odds_ratios is None else [odds_ratios.data])
        names = DisplayLabels(self._record.design, labels)
        heading = labelled_text(self._heading(names if labels else None))
        parts = [heading, *(repr(UnabridgedTable(names.table(x))) for x in tables)]
        return PlainText("\n\n".join(parts))

    def _repr_html_(self) -> str:
        tables = (UnabridgedTable(each)._repr_html_() for each in self._summary_tables())
        heading = escape(labelled_text(self._heading()))
        return "\n".join([f'<pre class="tex2jax_ignore mathjax_ignore">{heading}</pre>', *tables])

    def _heading(self, labels: DisplayLabels | None = None) -> list[tuple[str, str]]:
        names = {"Outcome": "Bads"} if self._points.scaling else {}
        lines = heading_lines(self._record, labels)
        return [(names.get(name, name), text) for name, text in lines if name != "Terms"]

    def _summary_tables(self) -> list[TableData]:
        scaling = self._points.scaling
        tables = [self.card(), self.risks(round(scaling.pdo) if scaling else 1)]
        tables += [self.information()] if scaling else []
        return [each.data for each in tables if len(each)]

    @property
    def _points(self) -> Points:
        return self._record.origin_as(Points)


def built_scorecard(
    search: SearchPlan, settings: ScorecardSettings, source: Source, spec: ModelSpec
) -> PointsModel:
    with showing_progress():
        fitted = fit_scorecard(search, settings, source)
    model = warn_and_wrap(fitted.with_spec(spec))
    model._call = search, settings
    return model


def warn_and_wrap(fitted: Fit) -> PointsModel:
    for message in fitted.model.warnings:
        warn(message)
    return PointsModel(fitted.model, fitted)
