"""The tests of a model's whole terms, and of one model against another of the same rows."""

from collections.abc import Iterator
from functools import partial
from zlib import crc32

import numpy as np

from oddsmith.analysis.equations import in_each_equation, is_ordinal
from oddsmith.analysis.fitted_rows import used_batch, used_rows
from oddsmith.analysis.linear_hypotheses import (
    TEST_COLUMNS,
    ChiSquaredTest,
    Hypothesis,
    drop_columns_hypothesis,
    hypothesis_table,
    likelihood_ratio_test,
    run_tests,
)
from oddsmith.analysis.term_groups import fitted_curves, term_groups
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.plan import Plan
from oddsmith.families.categorical import response_of
from oddsmith.formula.levels import level_key, lookup_by_code
from oddsmith.model.fitted import Fit
from oddsmith.model.intervals import check_likelihood_valid
from oddsmith.model.prediction import Predictor
from oddsmith.model.search_record import SearchRecord
from oddsmith.optimize.aliasing import find_basis

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2^64 over the golden ratio.
_MISSING_KEY = -7.7e77  # What is hashed for a missing value.


def term_tests(fit: Fit) -> TableData:
    """A test of each term that no interaction contains."""
    groups = term_groups(fit.model.design, fitted_curves(fit.model))
    products = [set(each.variables) for each in groups if len(each.variables) > 1]
    tested = [x for x in groups if not any(set(x.variables) < other for other in products)]
    notes = []
    if len(tested) < len(groups):
        notes.append("A term that is inside an interaction is not tested.")
    if any(len(each.terms) > 1 for each in tested):
        notes.append("The terms of one continuous variable are tested together.")
    if fit.model.design.response and not is_ordinal(fit.model.design):
        notes.append("Each term is tested over all the levels of the outcome.")
    hypotheses = [drop_columns_hypothesis(fit.model, each.columns) for each in tested]
    names = [each.name for each in tested]
    return hypothesis_table("Tests of model terms", names, fit, hypotheses, *notes)


def comparison_table(first: Fit, second: Fit) -> TableData:
    fits = (first, second)
    statistics, sandwich = [fit.model.statistics for fit in fits], first.model.covariance.sandwich
    for model in (first.model, second.model):
        if not model.covariance.sandwich or isinstance(model.origin, SearchRecord):
            check_likelihood_valid(model, "Comparisons")
    _check_same_rows(first, second)
    if len({fit.model.covariance.label for fit in fits}) > 1:
        raise OddsmithError(
            "The models have different kinds of standard errors. Fit both with the same "
            "robust= and cluster=."
        )
    larger = int(statistics[1].parameters >= statistics[0].parameters)
    hypothesis = _nested_hypothesis(fits[larger], fits[1 - larger])
    chi2, df, p = np.full((3, 2), np.nan)
    notes = ["Neither model is the other with terms left out, so there is no test."]
    if hypothesis is not None:
        (chi2[1], df[1], p[1]), kind = _nested_test(fits[larger], fits[1 - larger], hypothesis)
        notes = [f"{kind.replace('tests', 'test')} A small p-value favours the larger model."]
    loglik, parameters = np.array([[each.loglik, each.parameters] for each in statistics]).T
    aic = 2 * parameters - 2 * loglik + (np.nan if sandwich else 0)
    notes.append(
        f"AIC does not apply with {first.model.covariance.label}."
        if sandwich
        else "AIC, Akaike's information criterion; lower values are preferred."
    )
    plans = [fit.model.design.plan for fit in fits]
    families = [f" ({x.family})" * (plans[0].family != plans[1].family) for x in plans]
    names = [fit.model.design.right_side + x for fit, x in zip(fits, families, strict=True)]
    columns: dict[str, Array] = {
        "model": np.array(names, object),
        "parameters": parameters.astype(int),
        "loglik": loglik,
        "aic": aic,
        "chi2": chi2,
        "df": df,
        "p": p,
    }
    shown = (
        DisplayColumn("terms", "model"),
        DisplayColumn("coefficients", "parameters", Format.COUNT),
        DisplayColumn("log-likelihood", "loglik", Format.NUMBER),
        DisplayColumn("AIC", "aic", Format.NUMBER),
    )
    return TableData("Comparison", columns, shown + TEST_COLUMNS, tuple(notes))


def _nested_test(larger: Fit, smaller: Fit, hypothesis: Hypothesis) -> tuple[ChiSquaredTest, str]:
    """Two maximum-likelihood fits need no refit. Firth's test keeps the larger one's penalty."""
    big, small = larger.model.statistics, smaller.model.statistics
    ordinary = not larger.model.covariance.sandwich and larger.model.random_effects is None
    if big.method == small.method == "ml" and ordinary:
        gain = (big.loglik - larger.row_counts.log_binomial_coefficients) - (
            small.loglik - smaller.row_counts.log_binomial_coefficients
        )
        df = len(hypothesis.constraints)
        return likelihood_ratio_test(max(2 * gain, 0) if df else 0, df), "Likelihood-ratio tests."
    (test,), kind = run_tests(larger, [hypothesis])
    return test, kind


def _check_same_rows(first: Fit, second: Fit) -> None:
    one, other = (fit.model.design.plan for fit in (first, second))
    if one.special.matched != other.special.matched:
        raise OddsmithError(
            "The models' likelihoods are not conditional on the same sets, so they cannot be "
            "compared. Fit both with the same matched=."
        )
    if one.special.group != other.special.group:
        raise OddsmithError(
            "The models do not have the same random intercept. Fit both with it; to test the "
            "random intercept itself, use variance_components()."
        )
    both = one.kinds.items() & other.kinds.items()
    shared = sorted(name for name, _ in both if name in one.predictors | other.predictors)
    shared += [] if one.special.matched is None else [one.special.matched]
    shared += [] if one.special.group is None else [one.special.group]
    if first.row_counts.n != second.row_counts.n:
        difference = (
            f"one has {pluralize(first.row_counts.n, 'observation')} and the other "
            f"{second.row_counts.n:,.10g}"
        )
    elif _fingerprint(first, shared) != _fingerprint(second, shared):
        difference = "they are as many, but their places, outcomes, weights or values differ"
    else:
        return
    raise OddsmithError(
        f"The models were fitted to different rows: {difference}. Fit both to one table, after "
        "taking out the rows that have a missing value in a column of either."
    )


def _fingerprint(fit: Fit, shared: list[str]) -> int:
    """A sum of one hash for each row used, so that it does not depend on the batches."""
    return fit.batches().fold(partial(_summed_hashes, fit.model.design.plan, shared)) % 2**64


def _summed_hashes(plan: Plan, shared: list[str], batch: Batch) -> int:
    rows = encode_rows(plan, batch)
    hashes = np.zeros(len(rows), np.uint64)
    if batch.start is not None:
        hashes = (batch.start + rows.batch_positions).astype(np.uint64) * _HASH_MULTIPLIER
    columns = (batch.columns[name] for name in shared)
    used = (each if rows.used is None else each.take(rows.used) for each in columns)
    for values in (_outcome_keys(rows), *map(_as_numbers, used)):
        hashes ^= values.view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= _HASH_MULTIPLIER
    return int((hashes ^ hashes >> np.uint64(29)).sum())


def _outcome_keys(rows: Rows) -> Floats:
    """A number for each row's outcome and weight."""
    if rows.response_labels is None:
        yes, no = rows.weighted_outcomes()
        return yes + np.pi * no
    levels = _as_numbers(Column(Kind.TEXT, rows.response, labels=rows.response_labels))
    return (levels + np.pi) * rows.case_weights()


def _as_numbers(column: Column) -> Floats:
    """One bit pattern for each value, including -0.0 and missing values."""
    if column.kind is Kind.TEXT:
        checksums = [
            float(crc32(level_key(each).encode(errors="replace"))) for each in column.labels
        ]
        return lookup_by_code(checksums, _MISSING_KEY, column.values)
    numbers, missing = column.floats() + 0.0, column.missing()
    return numbers if missing is None else np.where(missing, _MISSING_KEY, numbers)


def _nested_hypothesis(larger: Fit, smaller: Fit) -> Hypothesis | None:
    """None unless every column of the smaller model is a combination of the larger one's."""
    big, small = larger.model.design, smaller.model.design
    if (
        big.plan.special.offset != small.plan.special.offset
        or big.plan.family != small.plan.family
        or (is_ordinal(big) and not _same_order(big, small))
        or not small.plan.predictors.items() <= big.plan.kinds.items()
    ):
        return None
    own, theirs = _column_identities(big), _column_identities(small)
    extra = np.array([at for identity, at in theirs.items() if identity not in own], np.intp)
    others = [at for identity, at in own.items() if identity not in theirs]
    if not len(extra):
        return drop_columns_hypothesis(larger.model, others)
    builder, predictor, batches = (
        DesignMatrixBuilder(big),
        Predictor(smaller.model),
        larger.batches(),
    )
    aliases = find_basis(
        batches.flat_map(partial(_joint_blocks, builder, predictor, extra)),
        big.n_columns + len(extra),
    ).aliases
    repeats = aliases.null_vectors[aliases.columns >= big.n_columns, : big.n_columns]
    if len(repeats) < len(extra):
        return None
    return drop_columns_hypothesis(larger.model, others, in_each_equation(larger.model, repeats))


def _same_order(one: Design, other: Design) -> bool:
    levels = response_of(one).levels
    return response_of(other).levels in (levels, levels[::-1])


def _column_identities(design: Design) -> dict[object, int]:
    """Each column by its content. Equal names are not enough, as knots and edges may differ."""
    identities: dict[object, int] = {frozenset(): 0} if design.intercept else {}
    for term in design.terms:
        factors = [design.factors[at] for at in term.factors]
        for column, parts in zip(term.columns, term.combinations(), strict=True):
            pairs = zip(factors, parts, strict=True)
            identities[
                frozenset((f.node, f.knots, f.levels[at] if f.levels else at) for f, at in pairs)
            ] = column
    return identities


def _weighted_columns(matrix: DesignMatrix, rows: Rows, weight_scale: float) -> DesignMatrix:
    weights = rows.case_weights(weight_scale)
    return BinomialBlock(matrix.dense, weights, np.zeros_like(weights), **matrix.shared_fields())


def _joint_blocks(
    builder: DesignMatrixBuilder, predictor: Predictor, extra: Array, batch: Batch
) -> Iterator[DesignMatrix]:
    """The larger model's design matrix, followed by the smaller one's `extra` columns."""
    rows = used_rows(builder.design, batch)
    values = predictor.factor_values(used_batch(batch, rows))[0]
    for cut in builder.block_slices(len(rows)):
        block = builder.build_block(_weighted_columns, rows.take(cut))
        added = predictor.builder.matrix([each[cut] for each in values], len(block))
        yield block.extended(added.select(extra).to_dense().T)
