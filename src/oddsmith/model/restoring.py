"""A model from its saved form. Raises `ValueError` wherever the parts do not fit together."""

from itertools import pairwise

import numpy as np

from oddsmith.batch import Floats, Kind
from oddsmith.design.design import PERCENTILES, Design, Factor, Role
from oddsmith.design.outcome import Outcome
from oddsmith.design.plan import Plan
from oddsmith.formula.functions import FEWEST_KNOTS, MOST_KNOTS
from oddsmith.formula.kinds import factor_kind
from oddsmith.formula.levels import level_key
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.scales import with_scales
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import Node, columns_in, is_call
from oddsmith.model.model import Limits, Model
from oddsmith.model.saved import Numbers, SavedFactor, SavedModel
from oddsmith.solvers.basis import Aliases
from oddsmith.sources.source import Field


def restored(file: SavedModel) -> Model:
    design = _design(file)
    width = design.width
    require(
        tuple(file.coefficients) == design.names and width > 0,
        "its coefficients do not match its terms",
    )
    coefficients = _floats(list(file.coefficients.values()), width)
    aliases = _aliases(file, width)
    empty = (at for at, value in enumerate(file.coefficients.values()) if value is None)
    require(set(empty) <= set(aliases.columns.tolist()), "a coefficient has no value")
    cov = None if file.cov is None else _symmetric(file.cov, width)
    limits = None
    if saved := file.limits:
        lower, upper, p = (_floats(each, width) for each in (saved.lower, saved.upper, saved.p))
        limits = Limits(saved.kind, saved.level, lower, upper, p, saved.notes)
    require(file.evidence is None or file.evidence.n > 0, "it has no observations")
    require(
        all(file.columns.get(name) in (Kind.NUMBER, Kind.DATE) for name in file.ranges),
        "a range belongs to no number or date",
    )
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
        file.ranges,
    )


def _aliases(file: SavedModel, width: int) -> Aliases:
    vectors = np.zeros((len(file.aliases), width))
    for vector, alias in zip(vectors, file.aliases, strict=True):
        require(
            all(0 <= at < width for at in (alias.column, *alias.repeats)),
            "an alias names no coefficient",
        )
        vector[list(alias.repeats)] = list(alias.repeats.values())
    columns = np.array([alias.column for alias in file.aliases], np.intp)
    return Aliases(columns, vectors, np.array([alias.slack for alias in file.aliases]))


def _symmetric(triangle: list[Numbers], width: int) -> Floats:
    require(len(triangle) == width, "its covariance does not match its coefficients")
    cov = np.empty((width, width))
    for at, row in enumerate(triangle):
        cov[at, : at + 1] = cov[: at + 1, at] = _floats(row, at + 1)
    return cov


def _seen(file: SavedModel, design: Design) -> dict[str, Factor]:
    columns = {f.name: set(columns_in(f.node)) for f in design.factors if f.role is Role.CONDITION}
    seen = {}
    for name, saved in file.seen.items():
        category = SavedFactor(saved.expression, Role.CATEGORY, saved.levels, 0, (), 0.0, (), ())
        seen[name] = _factor(category, file)
        require(
            set(columns_in(seen[name].node)) == columns.get(name),
            "the levels seen belong to no condition",
        )
    return seen


def _design(file: SavedModel) -> Design:
    factors = tuple(_factor(each, file) for each in file.factors)
    outcome = (
        None
        if file.outcome is None
        else Outcome(_node(file.outcome.expression, file), file.outcome.name)
    )
    if outcome:
        require(
            set(columns_in(outcome.node)) <= file.columns.keys(),
            "its outcome's column is not listed",
        )
        factor_kind(outcome.node, file.columns)
    for option, name in file.options.given.items():
        require(
            name in file.columns and (option == "cluster" or file.columns[name] is Kind.NUMBER),
            f"its {option} column is not listed",
        )
    require(
        all(
            term and len(set(term)) == len(term) and set(term) <= set(range(len(factors)))
            for term in file.terms
        ),
        "a term names no factor",
    )
    terms = Terms(tuple(factor.node for factor in factors), file.terms, file.intercept)
    fields = {
        name: Field(
            kind, label=file.labels.get(name), missing=frozenset(file.missing.get(name, ()))
        )
        for name, kind in file.columns.items()
    }
    return Design(Plan(outcome, terms, file.columns, file.options, fields), factors)


def _node(expression: str, file: SavedModel) -> Node:
    return with_scales(parse_expression(expression), file.scales)


def _factor(saved: SavedFactor, file: SavedModel) -> Factor:
    node, role, kinds = _node(saved.expression, file), saved.role, file.columns
    require(set(columns_in(node)) <= kinds.keys(), f"a column of {saved.expression} is not listed")
    factor = Factor(
        node,
        role,
        saved.levels,
        saved.reference,
        saved.knots,
        saved.mean,
        saved.n,
        saved.events,
        stratum_n=saved.stratum_n,
        stratum_events=saved.stratum_events,
        percentiles=saved.percentiles,
        sd=saved.sd,
    )
    kind = {Role.CATEGORY: Kind.TEXT, Role.CONDITION: Kind.FLAG}.get(role, Kind.NUMBER)
    spline = role is Role.SPLINE
    require(
        factor_kind(node, kinds) is kind
        and is_call(node, "spline") == spline
        and bool(factor.levels) == (role is Role.CATEGORY)
        and len(set(map(level_key, factor.levels))) == len(factor.levels)
        and 0 <= factor.reference < max(len(factor.levels), 1)
        and len(factor.n) == len(factor.events) in (0, factor.size)
        and len(factor.stratum_n)
        == len(factor.stratum_events)
        in (0, factor.size if factor.discrete else 1)
        and len(factor.percentiles) in (0, len(PERCENTILES))
        and (FEWEST_KNOTS <= len(factor.knots) <= MOST_KNOTS if spline else not factor.knots)
        and all(low < high for low, high in pairwise(factor.knots)),
        f"the description of {saved.expression} does not fit it",
    )
    return factor


def _floats(numbers: Numbers, length: int) -> Floats:
    require(len(numbers) == length, "a list of numbers has the wrong length")
    return np.array(numbers, np.float64)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
