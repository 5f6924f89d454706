"""How the odds and the risk change along a number."""

from collections.abc import Iterable, Mapping

import numpy as np

from oddsmith.analysis.contrasts import joint_p
from oddsmith.analysis.hypotheses import hypothesis_table, without
from oddsmith.analysis.measures import Measure, Scale, delta_notes, heading, measure_columns
from oddsmith.analysis.settings import check_column, column_distribution, one_row, readers
from oddsmith.analysis.standardise import Setting, averages, constant
from oddsmith.batch import Column, Kind
from oddsmith.design.design import Design, Role
from oddsmith.errors import OddsmithError, listing
from oddsmith.formula.tree import Name
from oddsmith.model.fit import Fit
from oddsmith.model.model import Model
from oddsmith.model.searched import Searched
from oddsmith.table import Format, Shown, TableData

_POINTS = 51


def curve(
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
    changes = (constant(fixed | {name: Column(Kind.NUMBER, np.array([x]))}) for x in grid)
    found = averages(fit, batches, [Setting(change=each) for each in changes])
    contrasts = found.design[1:] - found.design[0]
    ratios = measure_columns(
        model, [Measure(each @ model.effective, each) for each in contrasts], level
    )
    logs = {"odds_ratio": ratios["estimate"], "lower": ratios["lower"], "upper": ratios["upper"]}
    # On the log-odds scale, the band stays between 0 and 1 and follows the skew near either.
    with np.errstate(all="ignore"):
        pairs = zip(found.risk[1:], found.gradient[1:], strict=True)
        odds = measure_columns(
            model,
            [Measure(np.log(r / (1 - r)), g / (r * (1 - r)), Scale.LOG) for r, g in pairs],
            level,
        )
        columns = {"value": grid[1:]} | {name: np.exp(each) for name, each in logs.items()}
        risk_lower, risk_upper = (1 / (1 + 1 / odds[end]) for end in ("lower", "upper"))
    columns |= {"risk": found.risk[1:], "risk_lower": risk_lower, "risk_upper": risk_upper}
    shown = (
        Shown(name, "value", Format.NUMBER),
        Shown(heading(model, "odds ratio", level), "odds_ratio", Format.RATIO, ("lower", "upper")),
        Shown(heading(model, "risk", level), "risk", Format.PERCENT, ("risk_lower", "risk_upper")),
    )
    given = "".join(f" and {column} = {value}" for column, value in at.items())
    notes = [
        f"Odds ratios are against {name} = {grid[0]:.6g}. The risk is the mean prediction over "
        f"the rows used, with {name} set to each value{given}."
    ]
    own = set(readers(design, name))
    partners = {
        each for term in design.interactions if own & set(term.factors) for each in term.factors
    }
    partners -= own.union(*(readers(design, column) for column in at))
    if partners:
        notes.append(
            "The odds ratio depends on "
            f"{listing(design.factors[each].name for each in sorted(partners))}: this "
            "is its geometric mean over the rows. Choose values with at=."
        )
    return TableData(
        f"Odds and risk along {name}",
        columns,
        shown,
        (*notes, *delta_notes(model, found.risk)),
        logs,
    )


def nonlinearity(fit: Fit, name: str) -> TableData | None:
    """The test of all that the model has beyond a straight line, if it holds a line and more."""
    design = fit.model.design
    bending = _bending_columns(design, name)
    if not bending:
        return None
    return hypothesis_table("Test of non-linearity", [name], fit, [without(fit.model, bending)])


def nonlinearity_p(model: Model, fit: Fit | None, name: str) -> float:
    """As `curve` reports it where the rows are at hand, and otherwise by a Wald test."""
    if fit is not None and fit.estimate.peak is not None and not isinstance(model.origin, Searched):
        table = nonlinearity(fit, name)
        return np.nan if table is None else float(table.columns["p"][0])
    return joint_p(model, _bending_columns(model.design, name))


def _bending_columns(design: Design, name: str) -> list[int]:
    factors = {at: design.factors[at] for at in readers(design, name)}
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
