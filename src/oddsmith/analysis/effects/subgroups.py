"""An exposure's odds ratio within each level of other variables, with tests of interaction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from oddsmith.analysis.delta_method import covariance_phrase
from oddsmith.analysis.equations import in_each_equation, is_ordinal, slope_equations
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.linear_hypotheses import drop_columns_hypothesis, run_tests
from oddsmith.core.batch import Array, Floats, Kind
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.design import Design, Factor, Term
from oddsmith.design.model_frame import Rows
from oddsmith.design.variables import function_argument
from oddsmith.formula.tree import Call, unparse
from oddsmith.formula.type_check import kind_of
from oddsmith.inference.wald import Intervals
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel

OVERALL = "Overall"
_NEGLIGIBLE = 1e-7  # Rounding error in a null vector.
_RATIOS = ("odds_ratio", "lower", "upper")
_COUNTS = ("events", "n", "exposed_events", "exposed_n", "reference_events", "reference_n")
_CONDITION_LEVELS = {"false": "no", "true": "yes"}
_THRESHOLD = re.compile(r"(.+) (<=?|>=?) (-?[\d.]+)")
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


@dataclass(frozen=True)
class SubgroupFit:
    """The model with the exposure's effect in each level of `by`; or, with no `by`, as it was."""

    fit: Fit
    copies: Sequence[Fit]  # One for each imputation, or else the fit alone.
    intervals: Intervals
    exposure: int
    by: int | None = None

    @property
    def design(self) -> Design:
        return self.fit.model.design

    @property
    def term(self) -> Term:
        wanted = {self.exposure, self.by} - {None}
        return next(each for each in self.design.terms if set(each.factors) == wanted)


def naming_design(design: Design, parts: Sequence[SubgroupFit]) -> Design:
    """The design with every subgroup variable beside its factors, so that labels may name them."""
    plans = [each.design.plan for each in parts]
    plan = replace(
        design.plan,
        kinds={name: x for each in (design.plan, *plans) for name, x in each.kinds.items()},
        fields={name: x for each in (design.plan, *plans) for name, x in each.fields.items()},
    )
    added = (_as_shown(each) for each in parts if each.by is not None)
    return replace(design, plan=plan, factors=(*design.factors, *added))


def _as_shown(part: SubgroupFit) -> Factor:
    """A condition's levels are no and yes, as in every other table."""
    assert part.by is not None
    factor = part.design.factors[part.by]
    node = factor.node
    if (
        isinstance(node, Call)
        and kind_of(node.arguments[0], part.design.plan.kinds) is Kind.BOOLEAN
    ):
        return replace(factor, levels=tuple(_CONDITION_LEVELS.get(x, x) for x in factor.levels))
    return factor


@dataclass(frozen=True)
class _Row:
    outcome: int  # The level that a multinomial equation compares with the reference.
    exposed: int  # The exposure's level that is compared with its reference.
    by: str
    level: str
    label: str
    logs: tuple[float, ...]
    counts: tuple[float, ...]
    p: float
    p_interaction: float


def subgroup_table(
    model: FittedModel, parts: Sequence[SubgroupFit], labels: DisplayLabels, unit: tuple[float, str]
) -> TableData:
    """Each comparison has a run of rows, where the exposure or the outcome has many levels."""
    design, exposure = model.design, parts[0].design.factors[parts[0].exposure]
    tests = [_interaction_test(each) for each in parts]
    rows = [x for part, (p, _) in zip(parts, tests, strict=True) for x in _rows(part, p, labels)]
    rows.sort(key=lambda row: (row.outcome, row.exposed))
    estimates = unit[0] * np.array([row.logs for row in rows])
    estimates[:, 1:].sort(axis=1)  # A negative unit swaps the limits.
    logs = dict(zip(_RATIOS, estimates.T, strict=True))

    keys: dict[str, tuple[list[str], list[str]]] = {}
    if (response := design.response) and not is_ordinal(design):
        against = labels.level(response, response.reference)
        keys["outcome"] = (
            [response.levels[x.outcome] for x in rows],
            [f"{labels.level(response, x.outcome)} vs {against}" for x in rows],
        )
    if exposure.n_levels > 2:
        against = labels.level(exposure, exposure.reference)
        keys["exposure"] = (
            [exposure.levels[x.exposed] for x in rows],
            [f"{labels.level(exposure, x.exposed)} vs {against}" for x in rows],
        )
    # Where there are several comparisons, each heading starts with its own.
    prefixes = ["".join(f"{x[at]}: " for _, x in keys.values()) for at in range(len(rows))]
    ranges, headings, names = _ranges(parts, labels), [], []
    for prefix, row in zip(prefixes, rows, strict=True):
        variable, level = ranges.get((row.by, row.label), (labels.of(row.by), row.label))
        headings.append(prefix + variable if row.level else "")
        names.append(level if row.level else prefix + row.by)
    columns: dict[str, Array] = {name: np.array(x, object) for name, (x, _) in keys.items()}
    columns |= {x: np.array([getattr(row, x) for row in rows], object) for x in ("by", "level")}
    counts = dict(zip(_COUNTS, np.rint([row.counts for row in rows]).T, strict=True))
    with np.errstate(over="ignore"):
        columns |= counts | {name: np.exp(each) for name, each in logs.items()}
    columns |= {x: np.array([getattr(row, x) for row in rows]) for x in ("p", "p_interaction")}

    shown = (
        DisplayColumn("Subgroup", "level", overrides=dict(enumerate(names))),
        *_count_columns(design, exposure, labels),
        DisplayColumn(
            interval_heading("Odds ratio", parts[0].intervals.level),
            "odds_ratio",
            Format.RATIO,
            ("lower", "upper"),
            overrides=dict.fromkeys(
                np.flatnonzero(np.isnan(estimates[:, 0])).tolist(), "not estimable"
            ),
        ),
        DisplayColumn("p for interaction", "p_interaction", Format.P, nan_text="", per_group=True),
    )
    notes = [*_method_notes(model, parts, labels, unit[1])]
    notes += ["One test of interaction covers all the comparisons."] * bool(keys)
    notes += _fit_notes(model, parts, tests, labels)
    name = labels.of(exposure.name)
    variables = dict.fromkeys(labels.of(row.by) for row in rows if row.level)
    kinds = dict.fromkeys(
        _test_name(x, test) for x, (_, test) in zip(parts, tests, strict=True) if test
    )
    method = (
        f"The odds ratio for {name} was estimated within subgroups of {join_words(variables, 20)}, "
        f"by adding each variable and its interaction with {name} to the model in turn; "
        f"interactions were assessed by {join_words(kinds)}."
    )
    title = labels.prose(f"Odds ratios for {name}, by subgroup")
    return TableData(
        title, columns, shown, tuple(map(labels.prose, notes)), logs, headings, (method,)
    )


def _ranges(
    parts: Sequence[SubgroupFit], labels: DisplayLabels
) -> dict[tuple[str, str], tuple[str, str]]:
    """`age >= 65`, no and yes, is shown as `age`, `<65` and `>=65`, if that heading is free."""
    used = {x.design.factors[x.by].name: x.design.plan.kinds for x in parts if x.by is not None}
    found = {name: _THRESHOLD.fullmatch(name) for name in used if not labels.has(name)}
    headings = [x[1] if (x := found.get(name)) else name for name in used]
    return {
        (name, level): (labels.of(x[1]), sign + x[3])
        for name, x in found.items()
        if x and x[1] in used[name] and headings.count(x[1]) == 1
        for level, sign in (("yes", x[2]), ("no", _OPPOSITE[x[2]]))
    }


def _test_name(part: SubgroupFit, method: str) -> str:
    """`likelihood-ratio tests`, from the sentence that `run_tests` gives."""
    name = method.replace(covariance_phrase(part.fit.model.covariance), "").removesuffix(".")
    return name if name.startswith("Wald") else name[0].lower() + name[1:]


def _count_columns(design: Design, exposure: Factor, labels: DisplayLabels) -> list[DisplayColumn]:
    arms = {"": ""}
    if exposure.n_levels > 2:
        arms = {"exposed_": "exposed", "reference_": labels.level(exposure, exposure.reference)}
    elif exposure.discrete:
        arms = {
            prefix: _arm(exposure, at, labels)
            for prefix, at in zip(("reference_", "exposed_"), exposure.level_order, strict=False)
        }
        arms = dict(reversed(arms.items()))
    heading = "n" if is_ordinal(design) else "events/n"
    return [
        DisplayColumn(
            name or heading.replace("events", "Events"),
            prefix + heading.partition("/")[0],
            Format.COUNT,
            denominator=None if is_ordinal(design) else prefix + "n",
            group=heading.replace("events", "Events") if name else "",
        )
        for prefix, name in arms.items()
    ]


def _arm(exposure: Factor, level: int, labels: DisplayLabels) -> str:
    name = labels.level(exposure, level)
    speaks_for_itself = name.lower() not in ("no", "yes") and name[:1].isalpha()
    return name if speaks_for_itself else f"{labels.of(exposure.name)}: {name}"


def _rows(part: SubgroupFit, p_interaction: float, labels: DisplayLabels) -> Iterator[_Row]:
    model, term, response = part.fit.model, part.term, part.design.response
    equations = [(1, model, part.intervals)]
    if response:
        equations = [
            (x.level, x.model(model), x.intervals(part.intervals)) for x in slope_equations(model)
        ]
    exposure, counts = part.design.factors[part.exposure], _cross_counts(part)
    by = None if part.by is None else _as_shown(part)
    # A column in any linear dependence has no estimate, though only the last is marked as aliased.
    undetermined = np.abs(model.aliases.null_vectors).max(axis=0, initial=0) > _NEGLIGIBLE
    cells = zip(term.columns, term.combinations(), strict=True)
    for (outcome, own, intervals), (column, levels) in product(equations, cells):
        level, exposed = 0 if by is None else levels[0], levels[-1]
        *logs, p = (
            np.nan if undetermined[column] else x[column]
            for x in (own.coefficients, intervals.lower, intervals.upper, intervals.p)
        )
        arms = np.full((3, counts.shape[2]), np.nan)  # All, the exposed and the reference.
        arms[0] = counts[level].sum(axis=0)
        if exposure.discrete:
            arms[1:] = counts[level, [exposed, exposure.reference]]
        ordinal = is_ordinal(part.design)
        tallies = (x for arm in arms for x in (np.nan if ordinal else arm[outcome], arm.sum()))
        names = (by.name, by.levels[level], labels.level(by, level)) if by else (OVERALL, "", "")
        yield _Row(outcome, exposed, *names, tuple(logs), tuple(tallies), p, p_interaction)


def _cross_counts(part: SubgroupFit) -> Floats:
    """Observations by subgroup, level of the exposure and outcome; averaged over imputations."""
    each = []
    for fit in part.copies:
        with fit.open() as prepared:
            each.append(
                prepared.rows.fold(partial(_counts, prepared.design, part.by, part.exposure))
            )
    return np.asarray(np.mean(each, axis=0))


def _counts(design: Design, by: int | None, exposure: int, rows: Rows) -> Floats:
    sizes, keys = [], []
    for at in (by, exposure):
        counted = at is not None and design.factors[at].discrete
        sizes.append(design.factors[at].n_levels if at is not None and counted else 1)
        keys.append(rows.values[at].astype(np.intp) if at is not None and counted else 0)
    counts = np.zeros((*sizes, design.response.n_levels if design.response else 2))
    cell = [np.broadcast_to(each, len(rows)) for each in keys]
    totals = np.ones(len(rows)) if rows.totals is None else rows.totals
    if design.response:
        np.add.at(counts, (*cell, rows.response), totals)
    else:
        np.add.at(counts, tuple(cell), np.column_stack([totals - rows.response, rows.response]))
    return counts


def _interaction_test(part: SubgroupFit) -> tuple[float, str]:
    """The p-value for each effect of the exposure being common to the subgroups; and the method."""
    if part.by is None:
        return np.nan, ""
    model, term = part.fit.model, part.term
    common = np.zeros((len(term.parts[1]), model.design.n_columns))
    common[:, term.columns] = np.eye(len(common)).repeat(len(term.parts[0]), axis=1)
    common -= common[:, model.aliases.columns] @ model.aliases.null_vectors
    common[np.abs(common) < _NEGLIGIBLE] = 0
    hypothesis = drop_columns_hypothesis(model, term.columns, in_each_equation(model, common))
    (test,), method = run_tests(part.fit, [hypothesis])
    return (test.p if test.df else np.nan), method


def _method_notes(
    model: FittedModel, parts: Sequence[SubgroupFit], labels: DisplayLabels, per: str
) -> Iterator[str]:
    design, exposure = model.design, parts[0].design.factors[parts[0].exposure]
    name = labels.of(exposure.name)
    if not exposure.discrete:
        contrast = f"are {per or 'per unit'} of {name}"
    elif exposure.n_levels == 2:
        low, high = (labels.level(exposure, at) for at in exposure.level_order)
        contrast = f"are for {name} ({high} vs {low})"
    else:
        contrast = f"compare each level of {name} with {labels.level(exposure, exposure.reference)}"
    others = [x for x in design.factors if x.node != exposure.node]
    adjusted = dict.fromkeys(
        labels.variable(unparse(function_argument(x.node)) if x.knots else x.name) for x in others
    )
    yield (
        f"Odds ratios {contrast}{f', adjusted for {join_words(adjusted, 20)}' * bool(adjusted)}. "
        f"Each subgroup variable and its interaction with {name} were added to the model in turn."
    )
    if is_ordinal(design):
        yield "An odds ratio above 1 means higher levels of the outcome."
    if design.plan.special.group is not None:
        yield f"Odds ratios are conditional on the group ({design.plan.special.group})."
    if design.plan.special.weights:
        yield "Counts are not weighted."
    if model.covariance.pooling:
        again = "Missing values were imputed under each of these models. " * bool(model.spec.impute)
        yield f"{again}Estimates were pooled by Rubin's rules, and counts averaged."


def _fit_notes(
    model: FittedModel,
    parts: Sequence[SubgroupFit],
    tests: Sequence[tuple[float, str]],
    labels: DisplayLabels,
) -> Iterator[str]:
    """The fits' notes. One that differs between subgroup variables is given for each."""
    methods: dict[str, list[str]] = {}
    remarks = []
    for part, (_, test) in zip(parts, tests, strict=True):
        own, statistics = part.fit.model, part.fit.model.statistics
        name = OVERALL if part.by is None else labels.of(part.design.factors[part.by].name)
        if part.by is not None:
            kind = "profile-likelihood" if part.intervals.kind == "profile" else "Wald"
            test = _test_name(part, test)
            method = (
                f"{kind} intervals, and {test} of interaction{covariance_phrase(own.covariance)}"
            )
            methods.setdefault(method, []).append(name)
        if statistics.separation:
            remarks.append(f"{name}: the data are separated, so the estimates are Firth's.")
        if (lost := model.statistics.n - statistics.n) > 0:
            remarks.append(f"{name}: {pluralize(lost, 'observation')} with no value left out.")
    for method, names in methods.items():
        yield (
            f"{join_words(names)}: {method}."
            if len(methods) > 1
            else f"{method[0].upper()}{method[1:]}."
        )
    yield from remarks
    if sum(map(len, methods.values())) > 1:
        yield "The p-values are not adjusted for multiple comparisons."
