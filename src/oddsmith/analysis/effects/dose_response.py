"""How the odds and the risk change along a number."""

from collections.abc import Iterable, Mapping

import numpy as np

from oddsmith.analysis.contrasts import joint_p
from oddsmith.analysis.delta_method import (
    DeltaEstimate,
    IntervalScale,
    delta_notes,
    measure_columns,
    measure_heading,
)
from oddsmith.analysis.effects.standardisation import (
    Scenario,
    check_column,
    column_distribution,
    factors_using,
    one_row,
    predictive_margins,
    set_columns,
)
from oddsmith.analysis.hypothesis_tests import drop_columns_hypothesis, hypothesis_table
from oddsmith.core.batch import Column, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.design import Design, Role
from oddsmith.formula.tree import Name
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord

_POINTS = 51


def effect_curve_table(
    fit: Fit,
    name: str,
    reference: float | None,
    values: Iterable[float] | None,
    at: Mapping[str, object],
    level: float,
) -> TableData:
    model, design = fit.model, fit.model.design
    check_column(design, name)
    if design.plan.kinds[name] is not Kind.NUMBER or name in at:
        raise OddsmithError(
            f"curve() follows a number that at= does not fix. For {name!r}, use effects({name!r})."
        )
    batches = fit.batches()
    if values is None or reference is None:
        low, median, high = column_distribution(fit, batches, name).quantiles([0.01, 0.5, 0.99])
        reference = median if reference is None else reference
        values = np.linspace(low, high, _POINTS) if values is None else values
    try:
        grid = np.array([reference, *values], np.float64)
    except (TypeError, ValueError):
        raise OddsmithError("reference= takes a number, and values= a list of numbers.") from None
    if len(grid) < 2 or not np.isfinite(grid).all():
        raise OddsmithError("reference= and values= need finite numbers.")
    fixed = one_row(design, at) if at else {}
    changes = (set_columns(fixed | {name: Column(Kind.NUMBER, np.array([x]))}) for x in grid)
    found = predictive_margins(fit, batches, [Scenario(change=each) for each in changes])
    contrasts = found.mean_design_row[1:] - found.mean_design_row[0]
    ratios = measure_columns(
        model,
        [DeltaEstimate(each @ model.prediction_coefficients, each) for each in contrasts],
        level,
    )
    logs = {"odds_ratio": ratios["estimate"], "lower": ratios["lower"], "upper": ratios["upper"]}
    # On the log-odds scale, the band stays between 0 and 1 and follows the skew near either.
    with np.errstate(all="ignore"):
        pairs = zip(found.risk[1:], found.gradient[1:], strict=True)
        odds = measure_columns(
            model,
            [
                DeltaEstimate(np.log(r / (1 - r)), g / (r * (1 - r)), IntervalScale.LOG)
                for r, g in pairs
            ],
            level,
        )
        columns = {"value": grid[1:]} | {name: np.exp(each) for name, each in logs.items()}
        risk_lower, risk_upper = (1 / (1 + 1 / odds[end]) for end in ("lower", "upper"))
    columns |= {"risk": found.risk[1:], "risk_lower": risk_lower, "risk_upper": risk_upper}
    shown = (
        DisplayColumn(name, "value", Format.NUMBER),
        DisplayColumn(
            measure_heading(model, "odds ratio", level),
            "odds_ratio",
            Format.RATIO,
            ("lower", "upper"),
        ),
        DisplayColumn(
            measure_heading(model, "risk", level),
            "risk",
            Format.PERCENT,
            ("risk_lower", "risk_upper"),
        ),
    )
    given = "".join(f" and {column} = {value}" for column, value in at.items())
    notes = [
        f"Odds ratios are against {name} = {grid[0]:.6g}. The risk is the mean prediction over "
        f"the rows used, with {name} set to each value{given}."
    ]
    own = set(factors_using(design, name))
    partners = {
        each for term in design.interactions if own & set(term.factors) for each in term.factors
    }
    partners -= own.union(*(factors_using(design, column) for column in at))
    if partners:
        notes.append(
            "The odds ratio depends on "
            f"{join_words(design.factors[each].name for each in sorted(partners))}: this "
            "is its geometric mean over the rows. Choose values with at=."
        )
    return TableData(
        f"Odds and risk along {name}",
        columns,
        shown,
        (*notes, *delta_notes(model, found.risk)),
        logs,
    )


def nonlinearity_test(fit: Fit, name: str) -> TableData | None:
    """The test of all that the model has beyond a straight line, if it holds a line and more."""
    design = fit.model.design
    bending = _nonlinear_columns(design, name)
    if not bending:
        return None
    return hypothesis_table(
        "Test of non-linearity", [name], fit, [drop_columns_hypothesis(fit.model, bending)]
    )


def nonlinearity_p(model: FittedModel, fit: Fit | None, name: str) -> float:
    """As `curve` reports it where the rows are at hand, and otherwise by a Wald test."""
    if (
        fit is not None
        and fit.estimate.optimum is not None
        and not isinstance(model.origin, SearchRecord)
    ):
        table = nonlinearity_test(fit, name)
        return np.nan if table is None else float(table.columns["p"][0])
    return joint_p(model, _nonlinear_columns(model.design, name))


def _nonlinear_columns(design: Design, name: str) -> list[int]:
    factors = {at: design.factors[at] for at in factors_using(design, name)}
    factors |= {at: x for at, x in enumerate(design.factors) if x.name == f"spline({name})"}
    lines = {
        at for at, each in factors.items() if each.node == Name(name) or each.role is Role.SPLINE
    }
    return [
        column
        for term in design.terms
        for column, parts in zip(term.columns, term.combinations(), strict=True)
        if lines
        and any(
            at in factors and (at not in lines or (factors[at].role is Role.SPLINE and part > 0))
            for at, part in zip(term.factors, parts, strict=True)
        )
    ]
