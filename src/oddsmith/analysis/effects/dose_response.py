"""The odds ratio and the standardised risk along a continuous variable."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

import numpy as np

from oddsmith.analysis.contrasts import joint_wald_p
from oddsmith.analysis.delta_method import (
    DeltaEstimate,
    DeltaIntervals,
    delta_intervals,
    delta_notes,
    measure_heading,
)
from oddsmith.analysis.effects.standardisation import (
    Scenario,
    check_column,
    column_distribution,
    design_row_changes,
    factors_using,
    one_row,
    predictive_margins,
    set_columns,
)
from oddsmith.analysis.equations import is_ordinal
from oddsmith.analysis.linear_hypotheses import drop_columns_hypothesis, hypothesis_table
from oddsmith.analysis.outcome_tables import outcome_labels, stack_by_outcome
from oddsmith.core.batch import Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.design import Design, Role
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.formula.tree import Name
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord

_GRID_POINTS = 51


def curve_grid(
    fits: Sequence[Fit],
    name: str,
    reference: float | None,
    values: Iterable[float] | None,
    at: Mapping[str, object],
) -> Floats:
    """The reference, then the values. Imputed copies share the mean of their quantiles."""
    design = fits[0].model.design
    check_column(design, name)
    if design.plan.kinds[name] is not Kind.NUMBER or name in at:
        raise OddsmithError(
            f"curve() follows a number that at= does not fix. For {name!r}, use effects({name!r})."
        )
    if values is None or reference is None:
        quantiles = [column_distribution(x, name).quantiles([0.01, 0.5, 0.99]) for x in fits]
        low, median, high = np.mean(quantiles, axis=0)
        reference = median if reference is None else reference
        values = np.linspace(low, high, _GRID_POINTS) if values is None else values
    try:
        grid = np.array([reference, *values], np.float64)
    except (TypeError, ValueError):
        raise OddsmithError("reference= takes a number, and values= a list of numbers.") from None
    if len(grid) < 2 or not np.isfinite(grid).all():
        raise OddsmithError("reference= and values= need finite numbers.")
    return grid


def effect_curve_table(
    fit: Fit, name: str, grid: Floats, at: Mapping[str, object], level: float
) -> TableData:
    """`grid` is from `curve_grid`."""
    model, design = fit.model, fit.model.design
    fixed = one_row(design, at) if at else {}
    changes = (set_columns(fixed | {name: Column(Kind.NUMBER, np.array([x]))}) for x in grid)
    scenarios = [Scenario(change=each) for each in changes]
    notes = [f"The reference is {name} = {grid[0]:.6g}."]
    given = "".join(f" and {column} = {value}" for column, value in at.items())
    # On the logit scale, a risk's band stays between 0 and 1 and follows the skew near either.
    logits: Sequence[DeltaIntervals | None] = [None]
    if design.plan.special.matched is None:
        margins = predictive_margins(fit, scenarios)
        design_rows = np.array([each.design_row for each in margins[0]])
        differences = design_rows[1:] - design_rows[0]
        logits = [delta_intervals(model, [x.logit for x in each[1:]], level) for each in margins]
        notes[0] += (
            f" The risk is standardised: the mean predicted probability with {name} set to each "
            f"value{given}."
        )
    else:
        differences = design_row_changes(fit, scenarios)
        notes += [f"They hold at{given.removeprefix(' and')}."] * bool(at)
    ratios = _log_odds_ratios(model, differences, level)
    if (outcome := design.response) is not None:
        notes.append(
            "Each odds ratio is for that level or a higher one, and is the same for all."
            if is_ordinal(design)
            else f"Each odds ratio is for that level versus {outcome.levels[outcome.reference]}."
        )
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
    notes += delta_notes(model, next(x.estimate for x in ratios if x is not None))
    tables = [
        _curve_table(model, name, grid[1:], *each, level, notes)
        for each in zip(ratios, logits, strict=True)
    ]
    return stack_by_outcome(tables, outcome_labels(design))


def _log_odds_ratios(
    model: FittedModel, differences: Floats, level: float
) -> list[DeltaIntervals | None]:
    """For each outcome level, at these changes in the design row. The reference level has none."""
    outcome = model.design.response
    by_equation: list[DeltaIntervals | None] = [
        delta_intervals(
            model, [DeltaEstimate(x @ model.prediction_coefficients, x) for x in each], level
        )
        for each in model.family.embed(differences).reshape(-1, len(differences), len(model.layout))
    ]
    if outcome is None:
        return by_equation
    equations = cycle(by_equation)  # An ordinal model has one for all its levels.
    return [None if at == outcome.reference else next(equations) for at in range(outcome.n_levels)]


def _curve_table(
    model: FittedModel,
    name: str,
    values: Floats,
    ratios: DeltaIntervals | None,
    logits: DeltaIntervals | None,
    level: float,
    notes: list[str],
) -> TableData:
    ends = (
        np.full((3, len(values)), np.nan)
        if ratios is None
        else (ratios.estimate, ratios.lower, ratios.upper)
    )
    logs = dict(zip(("odds_ratio", "lower", "upper"), ends, strict=True))
    with np.errstate(over="ignore"):
        columns = {"value": values} | {key: np.exp(each) for key, each in logs.items()}
    ratio_heading, risk_heading = (measure_heading(model, x, level) for x in ("odds ratio", "risk"))
    blank = dict.fromkeys(range(len(values)), "") if ratios is None else {}
    shown = [
        DisplayColumn(name, "value", Format.NUMBER, overrides=_close_value_texts(values)),
        DisplayColumn(
            ratio_heading, "odds_ratio", Format.RATIO, ("lower", "upper"), overrides=blank
        ),
    ]
    if logits is not None:
        risks = {"risk": logits.estimate, "risk_lower": logits.lower, "risk_upper": logits.upper}
        logs |= risks
        columns |= {key: sigmoid(each) for key, each in risks.items()}
        shown.append(
            DisplayColumn(risk_heading, "risk", Format.PERCENT, ("risk_lower", "risk_upper"))
        )
    title = f"{'Odds ratios' if logits is None else 'Odds ratios and risk'} by {name}"
    return TableData(title, columns, tuple(shown), tuple(notes), logs)


def _close_value_texts(values: Floats) -> dict[int, str]:
    """More decimals, where the usual three significant digits would print two values alike."""
    distinct = np.unique(values)
    if len({f"{each:.3g}" for each in distinct}) == len(distinct):
        return {}
    decimals = max(1 - int(np.floor(np.log10(np.diff(distinct).min()))), 0)
    return {at: f"{each:,.{decimals}f}" for at, each in enumerate(values)}


def nonlinearity_test(fit: Fit, name: str) -> TableData | None:
    """The joint test of a variable's non-linear columns; None unless it has a linear one too."""
    design = fit.model.design
    nonlinear = _nonlinear_columns(design, name)
    if not nonlinear:
        return None
    return hypothesis_table(
        "Test of non-linearity", [name], fit, [drop_columns_hypothesis(fit.model, nonlinear)]
    )


def nonlinearity_p(model: FittedModel, fit: Fit | None, name: str) -> float:
    """The p-value of `nonlinearity_test` if the rows are at hand, and otherwise Wald's."""
    if (
        fit is not None
        and fit.estimate.optimum is not None
        and not isinstance(model.origin, SearchRecord)
    ):
        table = nonlinearity_test(fit, name)
        return np.nan if table is None else float(table.columns["p"][0])
    return joint_wald_p(model, _nonlinear_columns(model.design, name))


def _nonlinear_columns(design: Design, name: str) -> list[int]:
    factors = {at: design.factors[at] for at in factors_using(design, name)}
    factors |= {at: x for at, x in enumerate(design.factors) if x.name == f"spline({name})"}
    linear = {
        at for at, each in factors.items() if each.node == Name(name) or each.role is Role.SPLINE
    }
    return [
        column
        for term in design.terms
        for column, parts in zip(term.columns, term.combinations(), strict=True)
        if linear
        and any(
            at in factors and (at not in linear or (factors[at].role is Role.SPLINE and part > 0))
            for at, part in zip(term.factors, parts, strict=True)
        )
    ]
