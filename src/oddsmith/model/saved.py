"""What a model file holds, with the types that are checked as it is read."""

from dataclasses import dataclass, field

import numpy as np

from oddsmith.batch import Kind
from oddsmith.design.design import Role
from oddsmith.design.plan import Options
from oddsmith.formula.scales import scales_in
from oddsmith.formula.tree import Node, Scale, written
from oddsmith.model.model import Evidence, Limits, Model
from oddsmith.model.penalty import Penalty
from oddsmith.model.points import Points
from oddsmith.model.ranges import ColumnRange
from oddsmith.model.searched import Searched
from oddsmith.solvers.basis import Aliases

FORMAT, VERSION = "oddsmith model", 1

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


@dataclass
class _Seen:
    expression: str
    levels: tuple[str, ...]


@dataclass
class _Outcome:
    expression: str
    name: str


@dataclass
class _Alias:
    column: int
    repeats: dict[int, float]
    slack: float


@dataclass
class _Limits:
    kind: str
    level: float
    lower: Numbers
    upper: Numbers
    p: Numbers
    notes: tuple[str, ...]


@dataclass
class SavedModel(Header):
    outcome: _Outcome | None
    columns: dict[str, Kind]
    labels: dict[str, str]
    options: Options
    factors: list[SavedFactor]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    coefficients: dict[str, float | None]
    aliases: list[_Alias]
    cov: list[Numbers] | None
    evidence: Evidence | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    limits: _Limits | None
    penalty: Penalty | None
    searched: Searched | None
    points: Points | None
    root: list[Numbers] | None
    seen: dict[str, _Seen]
    missing: dict[str, list[str]]
    scales: dict[str, Scale] = field(default_factory=dict)
    ranges: dict[str, ColumnRange] = field(default_factory=dict)


def saved_form(model: Model) -> SavedModel:
    design, plan, outcome = model.design, model.design.plan, model.design.plan.outcome
    cov = (
        None if model.cov is None else [row[: at + 1].tolist() for at, row in enumerate(model.cov)]
    )
    return SavedModel(
        format=FORMAT,
        version=VERSION,
        outcome=None if outcome is None else _Outcome(_text(outcome.node), outcome.name),
        columns=dict(plan.kinds),
        labels={name: each.label for name, each in plan.fields.items() if each.label},
        options=plan.options,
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
            )
            for f in design.factors
        ],
        terms=plan.terms.terms,
        intercept=design.intercept,
        coefficients=dict(zip(design.names, model.coefficients.tolist(), strict=True)),
        aliases=_aliases(model.aliases),
        cov=cov,
        evidence=model.evidence,
        warnings=model.warnings,
        notes=model.notes,
        limits=None if model.limits is None else _limits(model.limits),
        penalty=model.penalty,
        searched=model.searched,
        points=model.points,
        root=None if model.root is None else model.root.tolist(),
        seen={name: _Seen(_text(f.node), f.levels) for name, f in model.seen.items()},
        missing={name: sorted(each.missing) for name, each in plan.fields.items() if each.missing},
        scales=scales_in([*plan.terms.factors, *([outcome.node] if outcome else [])]),
        ranges=dict(model.ranges),
    )


def _text(node: Node) -> str:
    return written(node, backticks=True)


def _aliases(aliases: Aliases) -> list[_Alias]:
    parts = zip(aliases.columns.tolist(), aliases.vectors, aliases.slack.tolist(), strict=True)
    return [
        _Alias(column, {int(at): float(vector[at]) for at in np.flatnonzero(vector)}, slack)
        for column, vector, slack in parts
    ]


def _limits(limits: Limits) -> _Limits:
    lower, upper, p = (each.tolist() for each in (limits.lower, limits.upper, limits.p))
    return _Limits(limits.kind, limits.level, lower, upper, p, limits.notes)
