"""Fitting under `impute=` or `imputed=`: the copies, a fit to each, and the pooled model."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import TypeVar

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.core.progress import track
from oddsmith.core.seeds import make_rng
from oddsmith.core.threads import run_in_order
from oddsmith.design.design import Design
from oddsmith.design.learning.cut_points import with_cut_points
from oddsmith.design.learning.learn_design import dropped_phrase
from oddsmith.design.plan import Plan, term_text
from oddsmith.design.subset import subset_of
from oddsmith.families.registry import family_named
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import as_levels
from oddsmith.formula.parser import parse_expression, parse_formula
from oddsmith.formula.tree import Call, columns_in, unparse
from oddsmith.impute.chain import ChainedEquations, Imputation, random_fill
from oddsmith.impute.held import HeldSource, concatenate_batches, hold
from oddsmith.impute.outcome_columns import evaluate_imputed
from oddsmith.impute.pooled_fits import check_same_parameters, pool_models
from oddsmith.impute.settings import Impute, check_combination, settings_of
from oddsmith.impute.variables import IncompleteData, Variable, find_gaps
from oddsmith.io.source import Source
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.spec import ModelSpec

T = TypeVar("T")

_MIN_IMPUTATIONS = 20
_METHOD_NAMES = {
    "number": "predictive mean matching with local residuals",
    "binary": "logistic regression",
    "ordinal": "ordinal logistic regression",
    "multinomial": "multinomial logistic regression",
}


@dataclass(frozen=True)
class Imputed:
    """How the gaps were filled, where that was done here."""

    data: IncompleteData
    equations: ChainedEquations
    imputations: Sequence[Imputation]


@dataclass(frozen=True)
class PooledFit:
    """`spec` is each copy's: it has no imputation, and its formula fixes the knots."""

    model: FittedModel
    copies: Sequence[Fit]
    spec: ModelSpec
    imputed: Imputed | None = None

    @property
    def fit(self) -> Fit:
        """The pooled model, beside the data with their gaps where those are known."""
        source = self.imputed.data.source if self.imputed else self.copies[0].source
        return replace(self.copies[0], estimate=Estimate(self.model), source=source)


def fit_imputed(spec: ModelSpec, source: Source) -> PooledFit | Fit:
    """An ordinary fit if there is nothing to impute."""
    check_combination(spec)
    fitted = (_impute_and_fit if spec.imputed is None else _fit_stacked)(spec, source)
    model = replace(fitted.model, spec=spec, source_notes=source.notes)
    if isinstance(fitted, Fit):
        return replace(fitted, estimate=replace(fitted.estimate, model=model))
    return replace(fitted, model=model)


def fit_copy(spec: ModelSpec, source: Source) -> Fit:
    # Its rows are made again on use, so that the copies do not all stay in memory.
    return replace(fit_formula(spec, source), cached_rows=None)


def _impute_and_fit(spec: ModelSpec, source: Source) -> PooledFit | Fit:
    source = subset_of(source, spec.subset, spec.special)
    settings, plan = settings_of(spec), with_cut_points(_plan(spec, source), source)
    auxiliary = _auxiliary_columns(settings, plan, source)
    data = find_gaps(plan, hold(plan, source, auxiliary), auxiliary)
    if not data.incomplete:
        fit = fit_formula(replace(spec, impute=False), source)
        notes = (*fit.model.notes, "No predictor was missing, so nothing was imputed.")
        return replace(fit, estimate=replace(fit.estimate, model=replace(fit.model, notes=notes)))
    fill = random_fill(data, make_rng(0))
    evaluate_imputed(plan.terms.factors, data.completed(fill).batch())
    design = fit_formula(_written_out(spec, plan), data.completed(fill)).model.design
    each_spec = _with_fixed_knots(spec, design)
    equations = ChainedEquations(data, design, fill)
    cycles = settings.cycles or equations.cycles_needed()

    def impute_and_fit(number: int) -> tuple[Imputation, Fit]:
        imputation = equations.run(cycles, make_rng(settings.seed, number + 1))
        return imputation, fit_copy(each_spec, data.completed(imputation.codes))

    wanted, done = settings.m or _MIN_IMPUTATIONS, list[tuple[Imputation, Fit]]()
    while len(done) < wanted:
        done += _for_each(impute_and_fit, range(len(done), wanted), "Imputing")
        pooled = _pool([fit for _, fit in done], each_spec, design)
        wanted = settings.m or _imputations_needed(pooled.model)
    notes = (*_imputation_notes(data, plan, len(done), cycles, settings.seed), *pooled.model.notes)
    imputed = Imputed(data, equations, [imputation for imputation, _ in done])
    # A copy's own warning would also blame the gaps in the predictors of a row with no outcome.
    dropped = f"Dropped {dropped_phrase(data.tally)}."
    warnings = tuple(dropped if x.startswith("Dropped ") else x for x in pooled.model.warnings)
    model = replace(pooled.model, notes=notes, warnings=warnings)
    return replace(pooled, model=model, imputed=imputed)


def _imputations_needed(model: FittedModel) -> int:
    """At least the percentage of missing information (White and others 2011), in tens."""
    assert model.covariance.pooling is not None
    shares = model.covariance.pooling.between.diagonal() / model.covariance.matrix.diagonal()
    return 10 * ceil(10 * np.nanmax(shares, initial=0))


def _fit_stacked(spec: ModelSpec, source: Source) -> PooledFit:
    name = _option_column("imputed=", spec.imputed, source)
    others = copy(source)  # So that a formula's "." leaves the column out.
    others.names = tuple(each for each in source.names if each != name)
    vars(others).update(_by_name=source._by_name, _by_plain_name=source._by_plain_name)
    plan = _plan(spec, others)
    if name in map(source.resolve_name, plan.kinds):
        raise OddsmithError(
            f"Column {name!r} numbers the copies, so it cannot be in the model too. Take it out."
        )
    stacked = hold(plan, subset_of(source, spec.subset, spec.special), [])
    plan = with_cut_points(plan, stacked)
    whole, numbering = stacked.batch(), source.batches({name: source.field(name).kind})
    numbers = as_levels(Evaluator(concatenate_batches(list(numbering))).column(name))
    if numbers.missing_mask is not None:
        row = whole.row_label(int(numbers.missing_mask.argmax()))
        raise OddsmithError(
            f"Column {name!r} is missing in {row}. Give each row its copy's number."
        )
    present, sizes = np.unique(numbers.values, return_counts=True)
    if len(present) < 2:
        raise OddsmithError(
            f"Column {name!r} has {pluralize(len(present), 'value')}, and pooling needs 2 or more "
            "copies. Stack all the copies, or use impute=True to make them here."
        )
    labels = [numbers.labels[at] for at in present]
    _check_equal_sizes(name, labels, sizes.tolist(), "row")
    design = fit_formula(_written_out(spec, plan), stacked).model.design
    each_spec = _with_fixed_knots(spec, design)
    places: list[Array] = np.split(np.argsort(numbers.values, kind="stable"), len(present))

    def fit_one(number: int) -> Fit:
        return fit_copy(each_spec, HeldSource(stacked.fields, partial(whole.take, places[number])))

    copies = _for_each(fit_one, range(len(places)), "Fitting each copy")
    _check_equal_sizes(name, labels, [x.model.statistics.rows for x in copies], "complete row")
    pooled = _pool(copies, each_spec, design)
    note = (
        f"The model was fitted to each of {len(copies)} imputed copies of the data, numbered by "
        f"{name}, and the estimates were pooled by Rubin's rules."
    )
    return replace(pooled, model=replace(pooled.model, notes=(note, *pooled.model.notes)))


def _check_equal_sizes(name: str, labels: list[str], sizes: list[int], noun: str) -> None:
    ((usual, _),) = Counter(sizes[::-1]).most_common(1)
    for label, size in zip(labels, sizes, strict=True):
        if size != usual:
            raise OddsmithError(
                f"The copy with {name} = {label} has {pluralize(size, noun)}, and others have "
                f"{usual:,}. Each copy must hold the same rows. If this one is the data before "
                "imputation, leave it out."
            )


def _pool(copies: Sequence[Fit], spec: ModelSpec, design: Design) -> PooledFit:
    """`design` has the terms as the user wrote them."""
    separated = [fit for fit in copies if fit.model.statistics.separation]
    warnings = dict.fromkeys(
        text for fit in copies if not fit.model.statistics.separation for text in fit.model.warnings
    )
    if separated:  # Every copy needs the same estimator.
        example = separated[0].model
        alike = replace(spec, method=example.method)
        copies = [
            x if x.model.method == example.method else fit_copy(alike, x.source) for x in copies
        ]
        first, *others = example.warnings
        where = f"In {len(separated)} of the {len(copies)} copies, as in this one. "
        warnings = dict.fromkeys([where + first, *others, *warnings])
    models = [fit.model for fit in copies]
    check_same_parameters(models)
    model = pool_models(models)
    pairs = zip(model.design.factors, design.factors, strict=True)
    factors = tuple(replace(pooled, node=own.node) for pooled, own in pairs)
    model = replace(
        model,
        design=replace(
            model.design,
            plan=replace(design.plan, survey=model.design.plan.survey),
            factors=factors,
        ),
        statistics=replace(model.statistics, requested_method=str(spec.method)),
        warnings=tuple(warnings),
        notes=tuple(
            x.replace("intervals and tests use t on", "each copy has") for x in model.notes
        ),
    )
    return PooledFit(model, copies, spec)


def _for_each(function: Callable[[int], T], numbers: range, stage: str) -> list[T]:
    return list(track(run_in_order(partial(function, at) for at in numbers), stage, len(numbers)))


def _plan(spec: ModelSpec, source: Source) -> Plan:
    formula, family = parse_formula(spec.formula), family_named(spec.family)
    return family.plan(formula, source, spec.special, spec.event, spec.order)


def _written_out(spec: ModelSpec, plan: Plan) -> ModelSpec:
    """The spec of a fit to one copy, with any "." replaced by its columns."""
    texts = [term_text(node) for node in plan.terms.factors]
    terms = " + ".join(":".join(texts[at] for at in term) for term in plan.terms.terms) or "1"
    left = term_text(parse_formula(spec.formula).outcome)
    formula = f"{left} ~ {terms}{'' if plan.terms.intercept else ' - 1'}"
    return replace(spec, formula=formula, impute=False, imputed=None)


def _with_fixed_knots(spec: ModelSpec, design: Design) -> ModelSpec:
    """So that a coefficient means the same in every copy, whatever was learned is written in."""
    nodes = []
    for factor in design.factors:
        node = factor.node
        if factor.knots and isinstance(node, Call):
            inner = unparse(node.arguments[0], backticks=True)
            node = parse_expression(f"spline({inner}, knots={list(factor.knots)})")
        nodes.append(node)
    plan = design.plan
    return _written_out(spec, replace(plan, terms=replace(plan.terms, factors=tuple(nodes))))


def _option_column(option: str, name: object, source: Source) -> str:
    if not isinstance(name, str):
        raise OddsmithError(f"{option} takes the name of a column, not {name!r}.")
    try:
        return source.resolve_name(name)
    except OddsmithError as error:
        raise OddsmithError(f"{option}: {error}") from None


def _auxiliary_columns(settings: Impute, plan: Plan, source: Source) -> list[str]:
    """By the names that the plan has for them, if it reads them too, as it does weights."""
    spelt = {source.resolve_name(name): name for name in plan.kinds}
    given = (_option_column("auxiliary=", name, source) for name in settings.auxiliary or ())
    names = [spelt.get(name, name) for name in dict.fromkeys(given)]
    assert plan.outcome is not None
    modelled = {x for node in (plan.outcome.node, *plan.terms.factors) for x in columns_in(node)}
    for name in filter(modelled.__contains__, names):
        raise OddsmithError(
            f"Column {name!r} is in the formula, so it already helps to impute. Take it out of "
            "auxiliary=."
        )
    return names


def _imputation_notes(
    data: IncompleteData, plan: Plan, count: int, cycles: int, seed: int
) -> tuple[str, ...]:
    rows, n = data.rows_with_gaps, len(data.used)
    gaps = join_words(
        (f"{x.name}: {len(x.gaps):,}" for x in data.incomplete if not x.auxiliary), 20
    )
    by_method: dict[str, list[Variable]] = {}
    for each in data.incomplete:
        method = _METHOD_NAMES[each.family.name if each.family else "number"]
        by_method.setdefault(method, []).append(each)
    methods = "; ".join(
        f"{method} for {join_words(x.name for x in own)}" for method, own in by_method.items()
    )
    auxiliary = join_words((each.name for each in data.variables if each.auxiliary), 20)
    predictors = ["the outcome", "the other predictors"]
    predictors += ["cluster means"] * bool(plan.special.cluster)
    predictors += [f"the auxiliary data in {auxiliary}"] * bool(auxiliary)
    return (
        f"Missing values in {len(rows):,} of {pluralize(n, 'row')} ({gaps}) were imputed {count} "
        "times, assuming that they were missing at random.",
        f"The imputation used substantive-model-compatible chained equations ({cycles} cycles, "
        f"seed {seed}){', weighted,' * bool(plan.special.weights)} on {join_words(predictors)}: "
        f"{methods}.",
        "Estimates were pooled by Rubin's rules, and counts averaged over the imputations.",
    )
