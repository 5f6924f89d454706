"""`om.side_by_side`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from oddsmith.analysis.effects.subgroup_formula import named_factor
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.term_rows import chosen_rows
from oddsmith.api.model import Model
from oddsmith.api.provenance import analyses_so_far, traced
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError
from oddsmith.present.report.analysis import Analysis
from oddsmith.present.side_by_side import ModelColumn, side_by_side_table


@traced
def side_by_side(
    models: Mapping[str, Model] | Iterable[Model],
    terms: Iterable[str] | None = None,
    *,
    trend: str | Iterable[str] | Mapping[str, Iterable[float] | str | None] = (),
    p: bool = False,
    interval: str | None = None,
    level: float = 0.95,
    per: Mapping[str, float | str] | str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Table:
    """Each model's odds ratios in a column, above its n and events.

    Args:
        models: By name. Those in a list are Model 1, Model 2 and so on.
        terms: The terms or coefficients to show, in order. By default, all.
        trend: The categories that get a row of p for trend; or, for each, its `scores`.
        p: Show each odds ratio's p-value.
        interval, level, per, labels: As in `odds_ratios`. A name need only be in one model.

    >>> crude = om.fit("(species == 'virginica') ~ (petal_length >= 5)", "examples/iris.csv")
    >>> table = om.side_by_side({"Crude": crude, "Adjusted": iris_model}, ["petal_length >= 5"])
    >>> table["Crude"].round()
    array([  1., 359., 150.,  50.])
    """
    named = _named(models)
    fitted = list(named.values())
    analyses_so_far().extend(
        Analysis("fit", x._record, model_name=name) for name, x in named.items()
    )
    ratios = {each: each.odds_ratios(False, interval, level).data for each in fitted}
    own_terms = _shared_out(
        fitted,
        _listed("terms", terms),
        lambda m, x: chosen_rows(m._record.design, ratios[m], list(x)),
    )
    own_trends = _shared_out(
        fitted,
        trend if isinstance(trend, Mapping) else _listed("trend", trend),
        lambda m, x: named_factor(m._record.design, *x),
    )
    own_units = _shared_out(fitted, per, lambda m, x: m._odds_ratio_layout(x, None))
    own_labels = _shared_out(fitted, labels, lambda m, x: DisplayLabels(m._record.design, x))
    columns = []
    for name, model in named.items():
        design, names = model._record.design, own_labels[model]
        table = model.odds_ratios(False, interval, level, per=own_units[model], labels=names).data
        rows = np.arange(len(table))
        if terms is not None:
            rows = chosen_rows(design, table, list(own_terms[model]))
        tests = (model.trend(*each).data for each in own_trends[model].items())
        trends = {each.columns["term"].item(): each for each in tests}
        shown = DisplayLabels(design, names)
        columns.append(ModelColumn(name, model._record, shown, table, rows, trends))
    return Table(side_by_side_table(columns, level, p))


def _named(models: object) -> dict[str, Model]:
    if isinstance(models, Iterable) and not isinstance(models, Mapping):
        models = {f"Model {number}": each for number, each in enumerate(models, 1)}
    if not (
        isinstance(models, Mapping)
        and models
        and all(isinstance(x, Model) for x in models.values())
    ):
        raise OddsmithError(
            "side_by_side() takes models by name, as in {'Model 1': m1, 'Model 2': m2}, or a list."
        )
    return {str(name): each for name, each in models.items()}


def _listed(option: str, names: str | Iterable[str] | None) -> dict[str, None]:
    if not isinstance(names, Iterable | None):
        raise OddsmithError(
            f"{option}= takes the names of terms, as in {option}=['bmi'], not {names!r}."
        )
    return dict.fromkeys([names] if isinstance(names, str) else () if names is None else names)


def _shared_out(
    models: list[Model], option: Any, check: Callable[[Model, Any], object]
) -> dict[Model, Any]:
    """For each model, the entries of an option that pass its `check`. Each must suit one model."""
    if not isinstance(option, Mapping):
        return dict.fromkeys(models, option)
    shares: dict[Model, dict[str, Any]] = {each: {} for each in models}
    for name, value in option.items():
        errors = []
        for model in models:
            try:
                check(model, {name: value})
                shares[model][name] = value
            except OddsmithError as error:
                errors.append(error)
        if len(errors) == len(models):
            raise errors[-1]
    return shares
