"""Ways to get a model: fit it, state it, or load it."""

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.api.model import Model
from oddsmith.api.refit import fit_spec
from oddsmith.core.errors import warn
from oddsmith.core.temporary_files import PathLike
from oddsmith.impute.settings import Impute
from oddsmith.io.open_source import open_source
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.fitted import Fit
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.model.spec import ModelSpec
from oddsmith.present.progress_bar import showing_progress


def fit(
    formula: str,
    data: Any,
    *,
    family: str = "binary",
    order: Sequence[object] | None = None,
    event: object = None,
    reference: Mapping[str, object] | None = None,
    method: str | Estimator = "auto",
    counts: str | None = None,
    trials: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    matched: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    correlation: str | None = None,
    small_sample: bool = True,
    subset: str | None = None,
    robust: bool = False,
    impute: bool | Impute = False,
    imputed: str | None = None,
) -> Model:
    """Fit a logistic regression to a table or a file.

    Args:
        formula: The outcome, `~`, and the terms: `"died ~ sex + (age >= 65)"`.
        data: A path or glob, a pandas, Polars, Arrow, DuckDB or Spark table, a dict of columns,
            or a 2-D array.
        family: "binary"; "multinomial" for several unordered levels; or "ordinal" for ordered
            ones, with proportional odds.
        order: The levels of an ordinal outcome, from lowest to highest.
        event: The outcome's value that is the event, unless it is 0/1, true/false or yes/no.
        reference: The level of a category to compare with: `{"race": "white"}`. It also names
            the reference level of a multinomial outcome.
        method: "auto" is maximum likelihood, or FLIC if the data are separated.
            Also "ml", "firth", "flic", `GradientAscent`, `Ridge`, `Lasso` and `ElasticNet`.
        counts: The column of how many observations each row stands for.
        trials: The column of totals, where the outcome is a number of events.
        weights: The column of sampling weights, which always get robust standard errors.
        offset: A column that is added to the log odds as it is.
        matched: The column of matched sets, for conditional logistic regression.
        cluster: The column that groups rows which are not independent. With `weights` or
            `strata`, it is a survey's primary sampling unit.
        strata: The column of a survey's sampling strata.
        correlation: "exchangeable" fits GEE, with one correlation within each cluster.
        small_sample: False gives the plain cluster sandwich times G/(G-1), with normal limits.
        subset: A condition, such as `"age >= 20"`, for the rows to fit. In a survey the other
            rows still count in the design.
        robust: Use robust (HC0) standard errors.
        impute: Fill the gaps by multiple imputation, and pool the fits. True, or an `Impute`.
        imputed: The column that numbers stacked copies of the data, imputed elsewhere.

    >>> model = om.fit("(species == 'virginica') ~ (petal_length >= 5)", "examples/iris.csv")
    >>> round(model.coef["petal_length >= 5"], 3)
    5.884
    """
    spec = ModelSpec.from_arguments("fit", locals())
    with showing_progress():
        fitted = fit_spec(spec, open_source(data))
    for message in fitted.model.warnings:
        warn(message)
    if isinstance(fitted, Fit):
        return Model(fitted.model, fitted, data=data)
    return Model(fitted.model, pooled=fitted, data=data)


def from_odds(baseline: float, odds_ratios: Mapping[str, float]) -> Model:
    """A model from known odds: the baseline's, and the odds ratio of each condition or number.

    A level may be named as a fit prints it: `race[black]`, `age[20 to <30]`.

    >>> model = om.from_odds(0.1, {"petal_length >= 5": 16, "petal_width >= 1.7": 15})
    >>> model.predict({"petal_length": 5.1, "petal_width": 1.8}).round(6)
    array([0.96])
    """
    from oddsmith.model.from_odds import from_known_odds

    return Model(from_known_odds(baseline, odds_ratios))


def load(path: PathLike) -> Model:
    """Read a model that `save` wrote. Nothing in the file is run as code.

    >>> iris_model.save("model.json")
    >>> om.load("model.json").n
    150
    """
    from oddsmith.model.persist.file import load_model

    record = load_model(path)
    if isinstance(record.origin, Points):
        from oddsmith.api.points import PointsModel

        return PointsModel(record)
    if isinstance(record.origin, SearchRecord):
        from oddsmith.api.found_model import FoundModel

        return FoundModel(record)
    return Model(record)
