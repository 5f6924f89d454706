"""What shows whether to trust an imputation: its copies, its values, and the complete cases."""

from dataclasses import replace

import numpy as np

from oddsmith.analysis.tables.odds_ratios import OddsRatioLayout, odds_ratio_table
from oddsmith.core.batch import SECONDS_PER_DAY, Array, Column, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.design.design import Design
from oddsmith.design.model_frame import encode_rows
from oddsmith.formula.levels import as_levels, lookup_by_code
from oddsmith.impute.chain import traced_values
from oddsmith.impute.fit_imputed import Imputed, PooledFit
from oddsmith.impute.held import concatenate_batches
from oddsmith.impute.variables import Variable
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.intervals import default_interval, profile_intervals, wald_coefficient_intervals

_QUARTILES = (0.25, 0.5, 0.75)
_RESULTS = ("odds_ratio", "lower", "upper", "p")


def stacked_copies(pooled: PooledFit) -> TableData:
    """The rows used in each copy, with their numbers in the data if they were imputed here."""
    plan, parts = pooled.model.design.plan, []
    for fit in pooled.copies:
        (batch,) = fit.batches()
        parts.append(batch.take(used := encode_rows(plan, batch).batch_positions))
    keys = {"imputation": np.arange(1, len(parts) + 1).repeat([x.n_rows for x in parts])}
    if pooled.imputed:
        keys["row"] = np.tile(used + 1, len(parts))
    values = {name: _plain(each) for name, each in concatenate_batches(parts).columns.items()}
    columns = dict(zip(distinct_names(keys, values), keys.values(), strict=True)) | values
    shown = (
        DisplayColumn(name, name, Format.NUMBER if each.dtype.kind == "f" else Format.TEXT)
        for name, each in columns.items()
    )
    return TableData("Imputations", columns, tuple(shown))


def _plain(column: Column) -> Array:
    if column.kind is Kind.TEXT:
        return lookup_by_code(column.labels, None, column.values)
    if column.kind is Kind.DATE:
        return np.rint(column.values * SECONDS_PER_DAY).astype("datetime64[s]")
    return column.values if column.missing_mask is None else column.floats()


def imputed_variable(imputed: Imputed, name: str | None) -> Variable:
    """By default the one with the most gaps."""
    by_name = {each.name: each for each in imputed.data.incomplete}
    if name is None:
        return imputed.data.by_most_gaps[0]
    if not isinstance(name, str) or name not in by_name:
        hint = did_you_mean(str(name), by_name, "imputed column")
        raise OddsmithError(f"No value of {name!r} was imputed. {hint}")
    return by_name[name]


def value_shares(imputed: Imputed, variable: Variable) -> tuple[Array, Array]:
    """Each distinct value's share of the observed values, and of those imputed in all copies."""
    codes = np.concatenate([each.codes[variable.name] for each in imputed.imputations])
    counts = np.bincount(codes, minlength=len(variable.counts))
    return variable.counts / variable.counts.sum(), counts / counts.sum()


def level_names(variable: Variable) -> list[str]:
    levels = as_levels(variable.distinct)
    return [levels.labels[code] for code in levels.values.tolist()]


def traced_name(variable: Variable) -> str:
    if variable.family is None:
        return "mean"
    return f"share of {level_names(variable)[traced_values(variable).argmax()]}"


def imputed_values_table(imputed: Imputed) -> TableData:
    rows = []
    for variable in imputed.data.incomplete:
        shares = np.array(value_shares(imputed, variable))
        if variable.family is None:
            values = variable.distinct.floats()
            names = ["mean", "lower quartile", "median", "upper quartile"]
            quartiles = (
                np.quantile(values, _QUARTILES, weights=x, method="inverted_cdf") for x in shares
            )
            found = np.column_stack([shares @ values, np.array(list(quartiles))])
        else:
            names, found = [f"share of {level}" for level in level_names(variable)], shares
        rows += [
            (variable.name, len(variable.gaps), name, *pair)
            for name, pair in zip(names, found.T, strict=True)
        ]
    kinds = {
        "column": object,
        "missing": int,
        "statistic": object,
        "observed": float,
        "imputed": float,
    }
    columns: dict[str, Array] = {
        name: np.array(values, kind)
        for (name, kind), values in zip(kinds.items(), zip(*rows, strict=True), strict=True)
    }
    repeated = {at: "" for at in range(1, len(rows)) if rows[at][0] == rows[at - 1][0]}
    shown = (
        DisplayColumn("column", "column", overrides=repeated),
        DisplayColumn("missing", "missing", Format.COUNT, overrides=repeated),
        DisplayColumn("statistic", "statistic"),
        *(DisplayColumn(name, name, Format.NUMBER) for name in ("observed", "imputed")),
    )
    note = "Observed and imputed values may differ even when data are missing at random."
    return TableData("Observed and imputed values", columns, shown, (note,))


def complete_case_table(
    pooled: PooledFit, imputed: Imputed, layout: OddsRatioLayout, level: float
) -> TableData:
    """The pooled odds ratios, beside those of the same model in the rows that have no gap."""
    model = pooled.model
    if len(imputed.data.rows_with_gaps) == len(imputed.data.used):
        raise OddsmithError("Every row has a gap, so no case is complete. Use odds_ratios().")
    fit = fit_formula(pooled.spec, imputed.data.source)
    if default_interval(fit.model) == "profile":
        with fit.open() as prepared:
            intervals = profile_intervals(fit.estimate, prepared, level, all_terms=False)
    else:
        intervals = wald_coefficient_intervals(fit.model, level)
    # A curve's odds ratios must be between the same values in both.
    factors = tuple(
        replace(own, percentiles=shared.percentiles) if own.percentiles else own
        for own, shared in zip(fit.model.design.factors, model.design.factors, strict=True)
    )
    complete = replace(fit.model, design=replace(fit.model.design, factors=factors))
    if _references(complete.design) != _references(model.design):
        raise OddsmithError(
            "The complete cases lack a reference level, so their odds ratios are not comparable. "
            "Give reference= a commoner level."
        )
    table = odds_ratio_table(model, wald_coefficient_intervals(model, level), layout)
    other = odds_ratio_table(complete, intervals, layout)
    place = {key: at for at, key in enumerate(_row_keys(other))}
    at = [place.get(key, -1) for key in _row_keys(table)]
    sizes = [f"n = {each.statistics.n:,.0f}" for each in (complete, model)]
    beside = [
        replace(
            each,
            column=f"complete_{each.column}",
            interval=each.interval and ("complete_lower", "complete_upper"),
            overrides={x: each.overrides[y] for x, y in enumerate(at) if y in each.overrides},
            group=f"Complete cases ({sizes[0]})",
        )
        for each in other.display
        if each.column in _RESULTS
    ]
    shown = (
        *(each for each in table.display if each.format is Format.TEXT),
        *beside,
        *(replace(x, group=f"Imputed ({sizes[1]})") for x in table.display if x.column in _RESULTS),
    )
    added = {
        f"complete_{x}": lookup_by_code(other.columns[x], np.nan, np.array(at, int))
        for x in _RESULTS
    }
    notes = ["Complete cases are the observations with no missing value."]
    if complete.statistics.separation:
        notes.append("They are separated, so their odds ratios are Firth's estimates.")
    title = "Complete cases and multiple imputation"
    columns = {**table.columns, **added}
    return TableData(title, columns, shown, tuple(notes), table.logs, table.row_groups)


def _references(design: Design) -> list[str]:
    factors = filter(None, (*design.factors, design.response))
    return [each.levels[each.reference] for each in factors if each.levels]


def _row_keys(table: TableData) -> list[tuple[str, ...]]:
    return list(
        zip(*(table.columns[x] for x in ("outcome", "term") if x in table.columns), strict=True)
    )
