"""The model file: versioned JSON that holds no rows and is never run. See docs/model-file.md."""

import os
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from oddsmith.atomic import PathLike, replacing
from oddsmith.batch import Floats, Kind
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.outcome import Outcome
from oddsmith.design.plan import Options, Plan
from oddsmith.errors import OddsmithError
from oddsmith.formula.functions import FEWEST_KNOTS, MOST_KNOTS
from oddsmith.formula.kinds import factor_kind
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import columns_in, is_call, written
from oddsmith.model.model import Evidence, Limits, Model
from oddsmith.model.penalty import Penalty
from oddsmith.model.points import Points
from oddsmith.model.searched import Searched
from oddsmith.solvers.basis import Aliases
from oddsmith.sources.source import Field

FORMAT, VERSION = "oddsmith model", 1
MOST_BYTES = 2_000_000_000

_Numbers = list[float | None]  # JSON has no NaN, so null stands for it.


@dataclass
class _Header:
    format: str
    version: int


@dataclass
class _Factor:
    expression: str
    role: Role
    levels: tuple[str, ...]
    reference: int
    knots: tuple[float, ...]
    mean: float
    n: tuple[float, ...]
    events: tuple[float, ...]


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
    lower: _Numbers
    upper: _Numbers
    p: _Numbers
    notes: tuple[str, ...]


@dataclass
class _File(_Header):
    outcome: _Outcome | None
    columns: dict[str, Kind]
    labels: dict[str, str]
    options: Options
    factors: list[_Factor]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    coefficients: dict[str, float | None]
    aliases: list[_Alias]
    cov: list[_Numbers] | None
    evidence: Evidence | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    limits: _Limits | None
    penalty: Penalty | None
    searched: Searched | None
    points: Points | None
    root: list[_Numbers] | None
    seen: dict[str, _Seen]


def save_model(model: Model, path: PathLike) -> None:
    text = msgspec.json.encode(_to_file(model), enc_hook=lambda number: number.item())
    with replacing(path) as scratch:
        scratch.write_bytes(
            msgspec.json.format(text, indent=1) + b"\n" if len(text) < 1e6 else text
        )


def load_model(path: PathLike) -> Model:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if os.fstat(file.fileno()).st_size > MOST_BYTES:
                raise OddsmithError(
                    f"'{path}' is over {MOST_BYTES:,} bytes, the limit for a model file."
                )
            text = file.read().removeprefix(b"\xef\xbb\xbf")
    except (OSError, TypeError) as error:
        reason = getattr(error, "strerror", None) or "it is not a path"
        raise OddsmithError(
            f"Cannot open the model file '{path}': {reason}. Check the path."
        ) from None
    try:
        header = msgspec.json.decode(text, type=_Header)
        _require(header.format == FORMAT and header.version > 0, "its format is not ours")
        if header.version <= VERSION:
            return _from_file(msgspec.json.decode(text, type=_File))
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise OddsmithError(
            f"'{path}' is damaged, or is not an Oddsmith model file: {reason}. Save the model "
            "again."
        ) from None
    raise OddsmithError(
        f"'{path}' has format version {header.version}, from a newer Oddsmith; this one reads up "
        f"to version {VERSION}. Upgrade Oddsmith to open it."
    )


def _to_file(model: Model) -> _File:
    design, plan, aliases, limits = model.design, model.design.plan, model.aliases, model.limits
    outcome = plan.outcome
    return _File(
        FORMAT,
        VERSION,
        None if outcome is None else _Outcome(written(outcome.node, backticks=True), outcome.name),
        dict(plan.kinds),
        {name: each.label for name, each in plan.fields.items() if each.label},
        plan.options,
        [
            _Factor(
                written(f.node, backticks=True),
                f.role,
                f.levels,
                f.reference,
                f.knots,
                f.mean,
                f.n,
                f.events,
            )
            for f in design.factors
        ],
        plan.terms.terms,
        design.intercept,
        dict(zip(design.names, model.coefficients.tolist(), strict=True)),
        [
            _Alias(
                int(column),
                {int(at): float(vector[at]) for at in np.flatnonzero(vector)},
                float(slack),
            )
            for column, vector, slack in zip(
                aliases.columns, aliases.vectors, aliases.slack, strict=True
            )
        ],
        None if model.cov is None else [row[: at + 1].tolist() for at, row in enumerate(model.cov)],
        model.evidence,
        model.warnings,
        model.notes,
        None
        if limits is None
        else _Limits(
            limits.kind,
            limits.level,
            limits.lower.tolist(),
            limits.upper.tolist(),
            limits.p.tolist(),
            limits.notes,
        ),
        model.penalty,
        model.searched,
        model.points,
        None if model.root is None else model.root.tolist(),
        {name: _Seen(written(f.node, backticks=True), f.levels) for name, f in model.seen.items()},
    )


def _from_file(file: _File) -> Model:
    design = _design(file)
    width = design.width
    _require(
        tuple(file.coefficients) == design.names and width > 0,
        "its coefficients do not match its terms",
    )
    coefficients = _floats(list(file.coefficients.values()), width)
    vectors = np.zeros((len(file.aliases), width))
    for vector, alias in zip(vectors, file.aliases, strict=True):
        _require(
            all(0 <= at < width for at in (alias.column, *alias.repeats)),
            "an alias names no coefficient",
        )
        vector[list(alias.repeats)] = list(alias.repeats.values())
    aliases = Aliases(
        np.array([alias.column for alias in file.aliases], np.intp),
        vectors,
        np.array([alias.slack for alias in file.aliases]),
    )
    _require(
        np.isin(np.flatnonzero(np.isnan(coefficients)), aliases.columns).all(),
        "a coefficient has no value",
    )
    cov = None
    if file.cov is not None:
        _require(len(file.cov) == width, "its covariance does not match its coefficients")
        cov = np.empty((width, width))
        for at, row in enumerate(file.cov):
            cov[at, : at + 1] = cov[: at + 1, at] = _floats(row, at + 1)
    limits = None
    if saved := file.limits:
        lower, upper, p = (_floats(each, width) for each in (saved.lower, saved.upper, saved.p))
        limits = Limits(saved.kind, saved.level, lower, upper, p, saved.notes)
    _require(file.evidence is None or file.evidence.n > 0, "it has no observations")
    return Model(
        design,
        coefficients,
        aliases,
        cov,
        file.evidence,
        file.warnings,
        file.notes,
        limits,
        file.penalty,
        file.searched,
        file.points,
        np.array([_floats(row, width) for row in file.root]) if file.root else None,
        _seen(file, design),
    )


def _seen(file: _File, design: Design) -> dict[str, Factor]:
    columns = {f.name: set(columns_in(f.node)) for f in design.factors if f.role is Role.CONDITION}
    seen = {}
    for name, saved in file.seen.items():
        category = _Factor(saved.expression, Role.CATEGORY, saved.levels, 0, (), 0.0, (), ())
        seen[name] = _factor(category, file.columns)
        _require(
            set(columns_in(seen[name].node)) == columns.get(name),
            "the levels seen belong to no condition",
        )
    return seen


def _design(file: _File) -> Design:
    factors = tuple(_factor(each, file.columns) for each in file.factors)
    outcome = (
        None
        if file.outcome is None
        else Outcome(parse_expression(file.outcome.expression), file.outcome.name)
    )
    if outcome:
        _require(
            set(columns_in(outcome.node)) <= file.columns.keys(),
            "its outcome's column is not listed",
        )
        factor_kind(outcome.node, file.columns)
    for option, name in file.options.given.items():
        _require(
            name in file.columns and (option == "cluster" or file.columns[name] is Kind.NUMBER),
            f"its {option} column is not listed",
        )
    _require(
        all(
            term and len(set(term)) == len(term) and set(term) <= set(range(len(factors)))
            for term in file.terms
        ),
        "a term names no factor",
    )
    terms = Terms(tuple(factor.node for factor in factors), file.terms, file.intercept)
    fields = {name: Field(kind, label=file.labels.get(name)) for name, kind in file.columns.items()}
    return Design(Plan(outcome, terms, file.columns, file.options, fields), factors)


def _factor(saved: _Factor, kinds: dict[str, Kind]) -> Factor:
    node, role = parse_expression(saved.expression), saved.role
    _require(set(columns_in(node)) <= kinds.keys(), f"a column of {saved.expression} is not listed")
    factor = Factor(
        node, role, saved.levels, saved.reference, saved.knots, saved.mean, saved.n, saved.events
    )
    kind = {Role.CATEGORY: Kind.TEXT, Role.CONDITION: Kind.FLAG}.get(role, Kind.NUMBER)
    spline = role is Role.SPLINE
    _require(
        factor_kind(node, kinds) is kind
        and is_call(node, "spline") == spline
        and bool(factor.levels) == (role is Role.CATEGORY)
        and list(factor.positions(factor.levels)) == list(range(len(factor.levels)))
        and 0 <= factor.reference < max(len(factor.levels), 1)
        and len(factor.n) == len(factor.events) in (0, factor.size)
        and (FEWEST_KNOTS <= len(factor.knots) <= MOST_KNOTS if spline else not factor.knots)
        and (np.diff(factor.knots) > 0).all(),
        f"the description of {saved.expression} does not fit it",
    )
    return factor


def _floats(numbers: _Numbers, length: int) -> Floats:
    _require(len(numbers) == length, "a list of numbers has the wrong length")
    return np.array(numbers, np.float64)


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
