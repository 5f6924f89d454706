"""A model from its saved form. Raises `ValueError` wherever the parts do not fit together."""

from itertools import pairwise
from math import inf

import msgspec
import numpy as np

from oddsmith.core.batch import Floats, Kind
from oddsmith.design.design import PERCENTILES, Design, Factor, Role
from oddsmith.design.outcome import NominalOutcome, Outcome
from oddsmith.design.plan import Plan
from oddsmith.design.special import GROUP_KEYS
from oddsmith.families.random_intercept.effects import RandomEffects
from oddsmith.families.random_intercept.maximise import MAX_SD
from oddsmith.families.registry import FAMILIES, family_of
from oddsmith.formula.functions import MAX_KNOTS, MIN_KNOTS
from oddsmith.formula.levels import level_key
from oddsmith.formula.ordered_scales import with_scales
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import Node, columns_in, is_call
from oddsmith.formula.type_check import factor_kind
from oddsmith.inference.covariance import Covariance, CovarianceKind
from oddsmith.inference.pooling import Pooling
from oddsmith.inference.wald import Intervals
from oddsmith.io.source import ColumnInfo
from oddsmith.model.model import NO_DATA, FittedModel
from oddsmith.model.origin import ORIGINS, KnownOdds
from oddsmith.model.persist.schema import (
    Numbers,
    SavedCovariance,
    SavedFactor,
    SavedIntervals,
    SavedModel,
)
from oddsmith.optimize.aliasing import Aliases


def restore_model(file: SavedModel) -> FittedModel:
    design = _design(file)
    layout = family_of(design).layout(design)
    size = len(layout)
    require(
        size
        and [(x.name, x.role, x.equation) for x in file.parameters]
        == [(x.name, x.role, x.equation) for x in layout.parameters],
        "its coefficients do not match its terms",
    )
    aliases = _aliases(file, design.n_columns)
    empty = {at for at, each in enumerate(file.parameters) if each.estimate is None}
    require(empty <= set(layout.of_columns(aliases.columns.tolist())), "a coefficient has no value")
    require(file.origin.kind in ORIGINS, "its origin is unknown")
    origin = msgspec.convert(file.origin.details, ORIGINS[file.origin.kind])
    statistics = file.statistics or NO_DATA
    require((statistics.n > 0) != isinstance(origin, KnownOdds), "it has no observations")
    require(
        all(file.columns.get(name) in (Kind.NUMBER, Kind.DATE) for name in file.ranges),
        "a range belongs to no number or date",
    )
    if file.spec.function == "from_odds":
        settings = file.spec.settings
        require(
            "baseline" in settings and isinstance(settings.get("odds_ratios"), dict),
            "its known odds are missing",
        )
    return FittedModel(
        design,
        _floats([each.estimate for each in file.parameters], size),
        aliases,
        _covariance(file.covariance, size),
        statistics,
        origin,
        spec=file.spec,
        warnings=file.warnings,
        notes=file.notes,
        stored_intervals=tuple(_intervals(each, size) for each in file.intervals),
        seen_levels=_seen_levels(file, design),
        ranges=file.ranges,
        random_effects=_random_effects(file),
    )


def _random_effects(file: SavedModel) -> RandomEffects | None:
    effects, expected = file.random_effects, file.family == "random intercept"
    require(
        expected == (effects is not None) == (file.special.group is not None),
        "its random intercept is incomplete",
    )
    if effects is not None:
        by_group = (effects.names, effects.modes, effects.std_errors, effects.events, effects.n)
        require(
            len(set(map(len, by_group))) == 1
            and effects.df > 0
            and set(effects.group_level) <= set(range(len(file.parameters)))
            and 0 <= (file.parameters[-1].estimate or 0) <= MAX_SD,
            "its groups do not match its random intercept",
        )
    return effects


def _aliases(file: SavedModel, width: int) -> Aliases:
    vectors = np.zeros((len(file.aliases), width))
    for vector, alias in zip(vectors, file.aliases, strict=True):
        require(
            all(0 <= at < width for at in (alias.column, *alias.null_vector)),
            "an alias names no coefficient",
        )
        vector[list(alias.null_vector)] = list(alias.null_vector.values())
    columns = np.array([alias.column for alias in file.aliases], np.intp)
    return Aliases(columns, vectors, np.array([alias.tolerance for alias in file.aliases]))


def _intervals(saved: SavedIntervals, size: int) -> Intervals:
    lower, upper, p = (_floats(each, size) for each in (saved.lower, saved.upper, saved.p))
    return Intervals(saved.kind, saved.level, lower, upper, p, saved.notes)


def _covariance(saved: SavedCovariance, size: int) -> Covariance:
    if saved.kind is CovarianceKind.NONE:
        return Covariance.none(size)
    matrix, df = _symmetric(saved.triangle or [], size), inf if saved.df is None else saved.df
    require(df > 0, "its covariance does not match its coefficients")
    pooling = None
    if pooled := saved.pooling:
        require(pooled.imputations > 1 and pooled.complete_df > 0, "its pooling is not possible")
        pooling = Pooling(pooled.imputations, _symmetric(pooled.between, size), pooled.complete_df)
    root = np.array([_floats(row, size) for row in saved.root]) if saved.root else None
    each = None if saved.parameter_df is None else _floats(saved.parameter_df, size)
    require(each is None or bool((each > 0).all()), "its degrees of freedom are not possible")
    return Covariance(saved.kind, matrix, df, saved.clusters, root, pooling, each)


def _symmetric(triangle: list[Numbers], size: int) -> Floats:
    require(len(triangle) == size, "its covariance does not match its coefficients")
    matrix = np.empty((size, size))
    for at, row in enumerate(triangle):
        matrix[at, : at + 1] = matrix[: at + 1, at] = _floats(row, at + 1)
    return matrix


def _seen_levels(file: SavedModel, design: Design) -> dict[str, Factor]:
    columns = {f.name: set(columns_in(f.node)) for f in design.factors if f.role is Role.CONDITION}
    seen = {}
    for name, saved in file.seen_levels.items():
        category = SavedFactor(saved.expression, Role.CATEGORY, saved.levels, 0, (), 0.0, (), ())
        seen[name] = _factor(category, file)
        require(
            set(columns_in(seen[name].node)) == columns.get(name),
            "the levels seen belong to no condition",
        )
    return seen


def _design(file: SavedModel) -> Design:
    require(file.family in FAMILIES, "its family is unknown")
    factors = tuple(_factor(each, file) for each in file.factors)
    outcome = (
        None
        if file.outcome is None
        else FAMILIES[file.family].outcome_type(
            _node(file.outcome.expression, file), file.outcome.name
        )
    )
    if outcome:
        require(
            set(columns_in(outcome.node)) <= file.columns.keys(),
            "its outcome's column is not listed",
        )
        factor_kind(outcome.node, file.columns)
    for option, name in file.special.given.items():
        require(
            name in file.columns and (option in GROUP_KEYS or file.columns[name] is Kind.NUMBER),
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
        name: ColumnInfo(
            kind, label=file.labels.get(name), missing=frozenset(file.missing_codes.get(name, ()))
        )
        for name, kind in file.columns.items()
    }
    plan = Plan(outcome, terms, file.columns, file.special, fields, file.family)
    FAMILIES[file.family].check_plan(plan)
    return Design(plan, factors, response=_response(file, outcome))


def _response(file: SavedModel, outcome: Outcome | None) -> Factor | None:
    saved, many_levels = (
        file.response,
        issubclass(FAMILIES[file.family].outcome_type, NominalOutcome),
    )
    require(many_levels == bool(saved and outcome), "its outcome does not match its family")
    if saved is None or outcome is None:
        return None
    count = len(saved.levels)
    require(
        1 < len(set(map(level_key, saved.levels))) == len(saved.n) == count > saved.reference >= 0
        and all(
            len(counts) == count
            for each in file.factors
            for counts in each.outcome_n + each.stratum_outcome_n
        )
        and all(len(each.stratum_outcome_n) in (0, len(each.n) or 1) for each in file.factors),
        "its outcome's levels do not match their counts",
    )
    return Factor(outcome.node, Role.CATEGORY, saved.levels, saved.reference, n=saved.n)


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
        outcome_n=saved.outcome_n,
        stratum_outcome_n=saved.stratum_outcome_n,
    )
    kind = {Role.CATEGORY: Kind.TEXT, Role.CONDITION: Kind.BOOLEAN}.get(role, Kind.NUMBER)
    spline = role is Role.SPLINE
    require(
        factor_kind(node, kinds) is kind
        and is_call(node, "spline") == spline
        and bool(factor.levels) == (role is Role.CATEGORY)
        and len(set(map(level_key, factor.levels))) == len(factor.levels)
        and 0 <= factor.reference < max(len(factor.levels), 1)
        and len(factor.n)
        == len(factor.outcome_n if file.response else factor.events)
        in (0, factor.n_levels)
        and len(factor.stratum_n)
        == len(factor.stratum_events)
        in (0, factor.n_levels if factor.discrete else 1)
        and len(factor.percentiles) in (0, len(PERCENTILES))
        and (MIN_KNOTS <= len(factor.knots) <= MAX_KNOTS if spline else not factor.knots)
        and all(low < high for low, high in pairwise(factor.knots)),
        f"the description of {saved.expression} does not fit it",
    )
    return factor


def _floats(numbers: Numbers, length: int) -> Floats:
    require(len(numbers) == length, "a list of numbers has the wrong length")
    return np.array(numbers, np.float64)


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
