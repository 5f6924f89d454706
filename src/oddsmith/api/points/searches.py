"""The calls that search the data for a risk score or a scorecard."""

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.api.points.points_model import PointsModel, built_scorecard, warn_and_wrap
from oddsmith.design.subset import subset_of
from oddsmith.io.open_source import open_source
from oddsmith.model.points import Scaling
from oddsmith.model.spec import ModelSpec
from oddsmith.present.progress_bar import showing_progress
from oddsmith.search.candidates.search_plan import plan_points
from oddsmith.search.risk_score import fit_risk_score
from oddsmith.search.scorecard.settings import ScorecardSettings


def risk_score(
    formula: str,
    data: Any,
    *,
    max_conditions: int = 7,
    max_points: int = 5,
    event: object = None,
    counts: str | None = None,
    trials: str | None = None,
    weights: str | None = None,
    subset: str | None = None,
) -> PointsModel:
    """Find a few conditions, each worth small whole points, and the risk at each total.

    Args:
        formula: The outcome, `~`, and the raw columns to search: `"died ~ ."`.
            They may have missing values.
        data: Any table or file that `fit` takes.
        max_conditions: The most conditions. One that adds too little is left out.
        max_points: The most that one condition is worth.
        event, counts, trials, weights, subset: As in `fit`.

    >>> score = om.risk_score("(species == 'virginica') ~ .", "examples/iris.csv", max_conditions=2)
    >>> score.card()["points"]
    array([5, 4])
    """
    spec = ModelSpec.from_arguments("risk_score", locals())
    settings = fit_risk_score.RiskScoreSettings(**spec.settings)
    source = subset_of(open_source(data), subset, spec.special)
    search = plan_points(formula, source, spec.special, spec.event)
    with showing_progress():
        fitted = fit_risk_score.fit_risk_score(search, settings, source)
    return warn_and_wrap(fitted.with_spec(spec))


def scorecard(
    formula: str,
    data: Any,
    *,
    event: object = None,
    base_score: float = 600,
    base_odds: float = 50,
    pdo: float = 20,
    monotone: str | bool | Mapping[str, str | bool] = "auto",
    min_share: float | Mapping[str, float] | None = None,
    max_bins: int | Mapping[str, int] = 8,
    min_iv: float | Mapping[str, float] = 0,
    special: Sequence[Any] | Mapping[str, Any] | None = None,
    bins: Mapping[str, Sequence[Any]] | None = None,
    unseen: str | Mapping[str, object] | None = None,
    missing_bin: str | Mapping[str, object] | None = None,
    population_rate: float | None = None,
    counts: str | None = None,
    trials: str | None = None,
    weights: str | None = None,
    subset: str | None = None,
) -> PointsModel:
    """Build a credit scorecard: bins for each column, with more points for lower risk.

    Args:
        formula: The outcome, `~`, and the raw columns: `"status ~ ."`. Values may be missing.
        data: Any table or file that `fit` takes.
        base_score, base_odds, pdo: At `base_score` points, the odds against the event are
            `base_odds` to 1. Each `pdo` more points double them.
        monotone: The shape of the risk across a number's bins, for all columns or by column:
            "auto" is monotone unless the data clearly turn once. Also True, False,
            "increasing", "decreasing", "peak" and "valley".
        min_share: The least share of the rows in a bin. By default 5%, or less in a column that
            has no such split. Bins of missing values and special codes may be of any size.
        max_bins: The most bins in a column, besides those of missing values and special codes.
        min_iv: Leave out a column whose information value is lower. This, `min_share` and
            `max_bins` may each be a dict by column.
        special: Codes that get a bin each, in every number or by column: `{"income": [-9]}`.
            Codes under a name share a bin: `{"income": {"no file": [-9, -8]}}`.
        bins: Your own edges or groups: `{"age": [25, 40], "job": [["a", "b"], ["c"]]}`.
        unseen: "worst" scores a level that fitting never saw as its column's riskiest levels.
            By column, it may also be the level whose bin takes them.
        missing_bin: Merge missing values into the "worst" bin, or the "nearest" in risk. By
            column, it may also be a value whose bin takes them: `{"arrears": 0}`.
        population_rate: The bad rate of the population from which these rows were oversampled.
        event, counts, trials, weights, subset: As in `fit`.

    >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
    >>> short, long = card.points({"sepal_length": [5, 7]})
    >>> bool(short > long)
    True
    """
    spec = ModelSpec.from_arguments("scorecard", locals())
    binning = dict(spec.settings)
    scaling = Scaling(*map(binning.pop, ("base_score", "base_odds", "pdo")))
    settings = ScorecardSettings(scaling, **binning)
    source = subset_of(open_source(data), subset, spec.special)
    search = plan_points(formula, source, spec.special, spec.event)
    return built_scorecard(search, settings, source, spec)
