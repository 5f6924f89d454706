"""A nomogram's scales: the points for each variable, and the risk at each total."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from numbers import Real
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.design.design import Role, Term
from oddsmith.families.layout import ParameterRole
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import columns_in
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor
from oddsmith.model.ranges import ColumnRange

MAX_SCALES = 40
_GRID_POINTS = 401
_LOGITS = np.linspace(-40, 40, 8001)

Variable = int | str  # A discrete factor's position, or a numeric column's name.


class Scale(NamedTuple):
    """The points at each of some levels, or along a fine grid of a number's values."""

    name: str
    points: Floats
    values: Floats | None = None
    levels: Sequence[str] = ()


class Nomogram(NamedTuple):
    """The variable of the largest effect runs from 0 to 100 points."""

    variables: list[Scale]
    most_points: float
    risks: list[Scale]  # Their `values` are log odds.


def nomogram(
    model: FittedModel,
    known: Mapping[str, ColumnRange],
    given: Mapping[str, tuple[float, float]] | None,
    labels: DisplayLabels,
) -> Nomogram:
    design = model.design
    if design.plan.special.offset is not None or not design.terms:
        raise OddsmithError(
            "A nomogram needs a model with terms and no offset. Use predict() for this one."
        )
    variables = [_variable(model, at) for at in range(len(design.factors))]
    grids = _grids([x for x in variables if isinstance(x, str)], known, given or {})
    parts = [
        list(_scales(model, variables, members, terms, grids, labels))
        for members, terms in _interacting(design.terms, variables)
    ]
    pooled = [np.concatenate([each.points for each in part]) for part in parts]
    ends = np.array([(each.min(), each.max()) for each in pooled])
    spans = ends[:, 1] - ends[:, 0]
    if spans.max() == 0:
        raise OddsmithError("Every coefficient is 0, so there are no points. Use coefficients().")
    per_point, least = spans.max() / 100, ends[:, 0].sum()
    scales = [
        each._replace(points=(each.points - low) / per_point)
        for part, low in zip(parts, ends[:, 0], strict=True)
        for each in part
    ]
    _check_size(len(scales))
    risks = [
        Scale(name, (_LOGITS - least) / per_point, log_odds(_LOGITS))
        for name, log_odds in _risks(model, labels)
    ]
    return Nomogram(scales, spans.sum() / per_point, risks)


def _variable(model: FittedModel, at: int) -> Variable:
    factor = model.design.factors[at]
    names = list(dict.fromkeys(columns_in(factor.node)))
    # Known odds cannot tell a 0/1 column from any other number.
    undecided = factor.role is Role.ZERO_ONE and model.spec.function == "from_odds"
    if factor.discrete and not undecided:
        return at
    if len(names) != 1 or model.design.plan.kinds[names[0]] is not Kind.NUMBER:
        raise OddsmithError(
            f"A nomogram's scale is of one numeric column, and {factor.name} is not. Add it to the "
            "data as a column, and fit again."
        )
    return names[0]


def _grids(
    names: Sequence[str], known: Mapping[str, ColumnRange], given: Mapping[str, tuple[float, float]]
) -> dict[str, Floats]:
    if not isinstance(given, Mapping):
        raise OddsmithError("ranges= takes a dict, such as {'age': (40, 90)}.")
    for name, pair in given.items():
        if name not in names:
            raise OddsmithError(
                f"ranges= names {name!r}, which is not a continuous variable of the model. "
                f"{did_you_mean(str(name), dict.fromkeys(names), 'variable')}"
            )
        ends = list(pair) if isinstance(pair, Sequence | np.ndarray) else []
        numbers = len(ends) == 2 and all(isinstance(x, Real) for x in ends)
        if not (numbers and -np.inf < ends[0] < ends[1] < np.inf):
            raise OddsmithError(f"The range of {name!r} is two rising numbers, not {pair!r}.")
    ranges = {name: (each.low, each.high) for name, each in known.items()} | dict(given)
    if lacking := [name for name in dict.fromkeys(names) if name not in ranges]:
        raise OddsmithError(
            f"The model does not know the range of {join_words(map(repr, lacking))}. Give it, as "
            f"in ranges={{{lacking[0]!r}: (0, 100)}}."
        )
    return {name: np.linspace(*ranges[name], _GRID_POINTS) for name in names}


def _interacting(
    terms: Sequence[Term], variables: Sequence[Variable]
) -> list[tuple[list[Variable], list[Term]]]:
    """Sets of variables that share no term with any other, and so add; each with its terms."""
    sets = [{each} for each in dict.fromkeys(variables)]
    for term in terms:
        own = {variables[at] for at in term.factors}
        first, *others = (each for each in sets if each & own)
        first.update(*others)
        sets = [each for each in sets if each is first or not each & own]
    return [
        (
            [x for x in dict.fromkeys(variables) if x in each],
            [term for term in terms if variables[term.factors[0]] in each],
        )
        for each in sets
    ]


def _scales(
    model: FittedModel,
    variables: Sequence[Variable],
    members: list[Variable],
    terms: list[Term],
    grids: Mapping[str, Floats],
    labels: DisplayLabels,
) -> Iterator[Scale]:
    """The log odds along one variable, for each combination of those that it interacts with."""
    design, numbers = model.design, [x for x in members if isinstance(x, str)]
    if len(numbers) > 1:
        raise OddsmithError(
            f"A nomogram cannot show the interaction of two numbers, {join_words(numbers)}. Use "
            "plot.curve() with at=, or put one of them in bins()."
        )
    along = numbers[0] if numbers else members[0]
    strata = {x: design.factors[x] for x in members if isinstance(x, int) and x != along}
    _check_size(prod(each.n_levels for each in strata.values()))
    own: dict[int, Array] = {}
    if isinstance(along, str):
        grid, levels, name = grids[along], [], labels.variable(along)
        evaluator = Evaluator(Batch({along: Column(Kind.NUMBER, grid)}, len(grid)))
        factors = (at for at, each in enumerate(variables) if each == along)
        own = {at: evaluator.value(design.factors[at].node).floats() for at in factors}
    else:
        factor = design.factors[along]
        grid, name = None, labels.of(factor.name)
        levels = [labels.level(factor, at) for at in range(factor.n_levels)]
        own = {along: np.arange(factor.n_levels)}
    size, builder = len(next(iter(own.values()))), Predictor(model).builder
    slopes = np.zeros(design.n_columns)
    columns = {column for term in terms for column in term.columns}
    for parameter, value in zip(
        model.layout.parameters, model.prediction_coefficients, strict=True
    ):
        if parameter.column is not None and parameter.column in columns:
            slopes[parameter.column] = value
    for stratum in product(*(range(each.n_levels) for each in strata.values())):
        chosen = dict(zip(strata, stratum, strict=True))
        values = [
            own.get(at, np.full(size, chosen.get(at, 0))).astype(np.intp if x.levels else float)
            for at, x in enumerate(design.factors)
        ]
        log_odds = builder.matrix(values, size).matvec(slopes[np.newaxis])[0]
        where = ", ".join(
            f"{labels.of(strata[x].name)}: {labels.level(strata[x], at)}"
            for x, at in chosen.items()
        )
        if not (finite := np.isfinite(log_odds)).any():
            raise OddsmithError(f"The terms of {name} have no value in its range. Give ranges=.")
        shown = f"{name} ({where})" if where else name
        yield Scale(shown, log_odds[finite], None if grid is None else grid[finite], levels)


def _risks(
    model: FittedModel, labels: DisplayLabels
) -> Iterator[tuple[str, Callable[[Floats], Floats]]]:
    """Each risk scale's name, and its log odds from the sum of the terms."""
    coefficients, outcome = model.prediction_coefficients, model.design.response
    if outcome is None:
        intercept, predictor = coefficients[0] * model.design.intercept, Predictor(model)
        yield (
            labels.prose(f"Risk of {labels.outcome}"),
            lambda x: predictor.with_groups(x + intercept, None),
        )
        return
    for at, place in enumerate(model.layout.where(role=ParameterRole.THRESHOLD), 1):
        higher = " or higher" * (at < outcome.n_levels - 1)
        yield f"Risk of {labels.level(outcome, at)}{higher}", (-coefficients[place]).__add__


def _check_size(count: int) -> None:
    if count > MAX_SCALES:
        raise OddsmithError(
            f"This nomogram would have {count:,} scales; the limit is {MAX_SCALES}. Use the "
            "calculator in report(), or a smaller model."
        )
