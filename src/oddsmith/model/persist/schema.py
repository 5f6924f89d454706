"""What a model file holds, with the types that are checked as it is read."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from oddsmith.core.batch import Floats, Kind
from oddsmith.design.design import Role
from oddsmith.design.special import SpecialColumns
from oddsmith.families.layout import ParameterRole
from oddsmith.families.random_intercept.effects import RandomEffects
from oddsmith.formula.ordered_scales import scales_in
from oddsmith.formula.tree import Node, OrdinalScale, unparse
from oddsmith.inference.covariance import Covariance, CovarianceKind
from oddsmith.inference.wald import Intervals
from oddsmith.model.model import FitStatistics, FittedModel
from oddsmith.model.origin import ORIGINS
from oddsmith.model.ranges import ColumnRange
from oddsmith.model.spec import ModelSpec
from oddsmith.optimize.aliasing import Aliases

FORMAT, VERSION = "oddsmith model", 2

Numbers = list[float | None]  # JSON has no NaN, so null stands for it.


@dataclass
class Header:
    format: str
    version: int


@dataclass
class SavedFactor:
    expression: str
    role: Role
    levels: tuple[str, ...]
    reference: int
    knots: tuple[float, ...]
    mean: float
    n: tuple[float, ...]
    events: tuple[float, ...]
    stratum_n: tuple[float, ...] = ()
    stratum_events: tuple[float, ...] = ()
    percentiles: tuple[float, ...] = ()
    sd: float = 0.0
    outcome_n: tuple[tuple[float, ...], ...] = ()
    stratum_outcome_n: tuple[tuple[float, ...], ...] = ()


@dataclass
class SavedResponse:
    """The levels of a many-level outcome."""

    levels: tuple[str, ...]
    reference: int
    n: tuple[float, ...]


@dataclass
class _SeenLevels:
    expression: str
    levels: tuple[str, ...]


@dataclass
class _Outcome:
    expression: str
    name: str


@dataclass
class _Alias:
    column: int
    null_vector: dict[int, float]
    tolerance: float


@dataclass
class SavedIntervals:
    kind: str
    level: float
    lower: Numbers
    upper: Numbers
    p: Numbers
    notes: tuple[str, ...]


@dataclass
class _Parameter:
    name: str
    role: ParameterRole
    equation: str | None
    estimate: float | None


@dataclass
class SavedPooling:
    imputations: int
    between: list[Numbers]  # The lower triangle.
    complete_df: float


@dataclass
class SavedCovariance:
    kind: CovarianceKind
    triangle: list[Numbers] | None
    df: float | None  # Null for normal intervals.
    clusters: int
    root: list[Numbers] | None
    pooling: SavedPooling | None = None
    parameter_df: Numbers | None = None


@dataclass
class _Origin:
    kind: str
    details: Any  # Checked against the record that `ORIGINS` has for the kind.


@dataclass
class SavedModel(Header):
    family: str
    spec: ModelSpec
    outcome: _Outcome | None
    columns: dict[str, Kind]
    labels: dict[str, str]
    special: SpecialColumns
    factors: list[SavedFactor]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    parameters: list[_Parameter]
    aliases: list[_Alias]
    covariance: SavedCovariance
    statistics: FitStatistics | None
    origin: _Origin
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    intervals: list[SavedIntervals]
    seen_levels: dict[str, _SeenLevels]
    missing_codes: dict[str, list[str]]
    scales: dict[str, OrdinalScale]
    ranges: dict[str, ColumnRange]
    response: SavedResponse | None = None
    random_effects: RandomEffects | None = None


def saved_form(model: FittedModel) -> SavedModel:
    design, plan, outcome = model.design, model.design.plan, model.design.plan.outcome
    origin = next(name for name, kind in ORIGINS.items() if isinstance(model.origin, kind))
    estimates = zip(model.layout.parameters, model.coefficients.tolist(), strict=True)
    return SavedModel(
        format=FORMAT,
        version=VERSION,
        family=plan.family,
        spec=model.spec,
        outcome=None if outcome is None else _Outcome(_text(outcome.node), outcome.name),
        columns=dict(plan.kinds),
        labels={name: each.label for name, each in plan.fields.items() if each.label},
        special=plan.special,
        factors=[
            SavedFactor(
                _text(f.node),
                f.role,
                f.levels,
                f.reference,
                f.knots,
                f.mean,
                f.n,
                f.events,
                f.stratum_n,
                f.stratum_events,
                f.percentiles,
                f.sd,
                f.outcome_n,
                f.stratum_outcome_n,
            )
            for f in design.factors
        ],
        terms=plan.terms.terms,
        intercept=design.intercept,
        parameters=[_Parameter(x.name, x.role, x.equation, value) for x, value in estimates],
        aliases=_aliases(model.aliases),
        covariance=_covariance(model.covariance),
        statistics=model.statistics if model.from_data else None,
        origin=_Origin(origin, model.origin),
        warnings=model.warnings,
        notes=model.notes,
        intervals=list(map(_intervals, model.stored_intervals)),
        seen_levels={
            name: _SeenLevels(_text(f.node), f.levels) for name, f in model.seen_levels.items()
        },
        missing_codes={
            name: sorted(each.missing) for name, each in plan.fields.items() if each.missing
        },
        scales=scales_in([*plan.terms.factors, *([outcome.node] if outcome else [])]),
        ranges=dict(model.ranges),
        random_effects=model.random_effects,
        response=None
        if (y := design.response) is None
        else SavedResponse(y.levels, y.reference, y.n),
    )


def _text(node: Node) -> str:
    return unparse(node, backticks=True)


def _triangle(matrix: Floats) -> list[Numbers]:
    return [row[: at + 1].tolist() for at, row in enumerate(matrix)]


def _covariance(covariance: Covariance) -> SavedCovariance:
    pooling = covariance.pooling
    return SavedCovariance(
        covariance.kind,
        _triangle(covariance.matrix) if covariance.known else None,
        None if covariance.df == inf else covariance.df,
        covariance.clusters,
        None if covariance.root is None else covariance.root.tolist(),
        pooling=None
        if pooling is None
        else SavedPooling(pooling.imputations, _triangle(pooling.between), pooling.complete_df),
        parameter_df=None if covariance.parameter_df is None else covariance.parameter_df.tolist(),
    )


def _aliases(aliases: Aliases) -> list[_Alias]:
    parts = zip(
        aliases.columns.tolist(), aliases.null_vectors, aliases.tolerances.tolist(), strict=True
    )
    return [
        _Alias(column, {int(at): float(vector[at]) for at in np.flatnonzero(vector)}, tolerance)
        for column, vector, tolerance in parts
    ]


def _intervals(intervals: Intervals) -> SavedIntervals:
    lower, upper, p = (each.tolist() for each in (intervals.lower, intervals.upper, intervals.p))
    return SavedIntervals(intervals.kind, intervals.level, lower, upper, p, intervals.notes)
