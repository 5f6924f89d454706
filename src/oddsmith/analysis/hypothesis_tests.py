"""Tests of a model's terms, and comparisons of two models."""

from collections.abc import Iterator, Sequence
from functools import partial
from zlib import crc32

import numpy as np

from oddsmith.analysis.fitted_rows import used_batch, used_rows
from oddsmith.analysis.term_groups import fitted_curves, term_groups
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.progress import track
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.formula.levels import level_key, lookup_by_code
from oddsmith.inference.distributions import chi2_p
from oddsmith.inference.wald import wald_chi2
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.intervals import check_likelihood_valid, fits_per_batch, objective_of
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor
from oddsmith.model.search_record import SearchRecord
from oddsmith.optimize.aliasing import find_basis
from oddsmith.optimize.profile import lr_statistic

# Tests that part of a model is not needed: whole terms, or whatever a smaller model lacks.

Hypothesis = tuple[Array, Floats]  # Coefficients, and the combinations of them that are 0.


def drop_columns_hypothesis(
    model: FittedModel, columns: Sequence[int], still: Floats | None = None
) -> Hypothesis:
    """That the model needs none of `columns`, beyond the combinations of its columns in `still`.

    An aliased column that stays still gives what it repeats, so that is not tested either.
    """
    aliases = model.aliases
    if still is None and not len(aliases.columns):
        return np.asarray(columns, np.intp), np.eye(len(columns))
    tested = np.setdiff1d(np.asarray(columns, np.intp), aliases.columns)
    staying = aliases.null_vectors[~np.isin(aliases.columns, columns)]
    spanned = (staying if still is None else np.vstack([staying, still]))[:, tested]
    spanned = spanned[spanned.any(axis=1)]
    if not len(spanned):
        return tested, np.eye(len(tested))
    scales = np.nan_to_num(model.std_errors[tested], nan=1.0)
    spanned = spanned / scales
    _, sizes, directions = np.linalg.svd(spanned / np.linalg.norm(spanned, axis=1, keepdims=True))
    return tested, directions[np.count_nonzero(sizes > 1e-8) :] / scales


def wald_test(model: FittedModel, hypothesis: Hypothesis) -> float:
    """The Wald chi-squared."""
    columns, each = hypothesis
    if not len(each):
        return 0.0
    cov = each @ model.covariance.matrix[np.ix_(columns, columns)] @ each.T
    return wald_chi2(each @ model.coefficients[columns], cov)


def hypothesis_statistics(fit: Fit, hypotheses: Sequence[Hypothesis]) -> tuple[Floats, Array, str]:
    """Each hypothesis's chi-squared and degrees of freedom, and the name of the test."""
    model = fit.model
    df = np.array([len(combinations) for _, combinations in hypotheses], np.int64)
    if model.covariance.known and model.covariance.sandwich:
        chi2 = np.array([wald_test(model, each) for each in hypotheses])
        return chi2, df, "Wald tests, with sandwich errors."
    check_likelihood_valid(model, "Likelihood-ratio tests")
    with fit.open() as prepared:
        chi2 = _likelihood_ratios(fit.estimate, prepared, hypotheses, df)
    kind = "Penalised likelihood-ratio" if model.method in FIRTH_METHODS else "Likelihood-ratio"
    return chi2, df, f"{kind} tests."


def _likelihood_ratios(
    found: Estimate, prepared: PreparedData, hypotheses: Sequence[Hypothesis], df: Array
) -> Floats:
    basis, peak, chi2 = found.basis, found.optimum, np.zeros(len(df))
    assert basis is not None and peak is not None
    objective, several_peaks = objective_of(found, prepared)
    at_once = fits_per_batch(prepared)
    batches = [
        alike[start : start + at_once]
        for alike in (np.flatnonzero(df == size) for size in set(df.tolist()) - {0})
        for start in range(0, len(alike), at_once)
    ]
    for some in track(batches, "Testing terms", len(batches)):
        held = np.array([hypotheses[at][1] @ basis.contrasts(hypotheses[at][0]) for at in some])
        chi2[some] = lr_statistic(objective, peak, held, several_peaks)
    return chi2


def hypothesis_table(
    title: str, names: Sequence[str], fit: Fit, hypotheses: Sequence[Hypothesis], *notes: str
) -> TableData:
    chi2, df, kind = hypothesis_statistics(fit, hypotheses)
    p = np.array([chi2_p(*pair) for pair in zip(chi2, df, strict=True)])
    if (df == 0).any():
        notes += ("With 0 degrees of freedom, other terms give all that the term does.",)
    if np.isnan(chi2).any():
        notes += (
            "A term has no Wald test if it lacks errors, or has more coefficients than clusters.",
        )
    columns = {"term": np.array(names, object), "chi2": chi2, "df": df, "p": p}
    return TableData(title, columns, (DisplayColumn("term", "term"), *TEST_COLUMNS), (kind, *notes))


TEST_COLUMNS = (
    DisplayColumn("chi-squared", "chi2", Format.NUMBER),
    DisplayColumn("df", "df", Format.COUNT),
    DisplayColumn("p", "p", Format.P),
)


def term_tests(fit: Fit) -> TableData:
    every = term_groups(fit.model.design, fitted_curves(fit.model))
    products = [set(each.variables) for each in every if len(each.variables) > 1]
    tested = [x for x in every if not any(set(x.variables) < other for other in products)]
    notes = []
    if len(tested) < len(every):
        notes.append("A term that is inside an interaction is not tested.")
    if any(len(each.terms) > 1 for each in tested):
        notes.append("The terms of one continuous variable are tested together.")
    hypotheses = [drop_columns_hypothesis(fit.model, each.columns) for each in tested]
    names = [each.name for each in tested]
    return hypothesis_table("Tests of whole terms", names, fit, hypotheses, *notes)


# Two models of the same rows: their AICs, and a test where one is the other with less.

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_GAP = -7.7e77


def comparison_table(first: Fit, second: Fit) -> TableData:
    fits = (first, second)
    evidence, sandwich = [fit.model.statistics for fit in fits], first.model.covariance.sandwich
    for model in (first.model, second.model):
        if not model.covariance.sandwich or isinstance(model.origin, SearchRecord):
            check_likelihood_valid(model, "Comparisons")
    _check_same_rows(first, second)
    if len({fit.model.covariance.label for fit in fits}) > 1:
        raise OddsmithError(
            "The models have different kinds of errors. Fit both with the same robust= and "
            "cluster=."
        )
    larger = int(evidence[1].parameters >= evidence[0].parameters)
    hypothesis = _nested_hypothesis(fits[larger], fits[1 - larger])
    chi2, df, p = np.full((3, 2), np.nan)
    notes = ["Neither model is the other with terms left out, so there is no test."]
    if hypothesis is not None:
        chi2[1], df[1], kind = _test(fits[larger], fits[1 - larger], hypothesis)
        p[1] = chi2_p(chi2[1], int(df[1]))
        notes = [f"{kind.replace('tests', 'test')} A small p favours the larger model."]
    loglik, parameters = np.array([[each.loglik, each.parameters] for each in evidence]).T
    aic = 2 * parameters - 2 * loglik + (np.nan if sandwich else 0)
    notes.append(
        "AIC does not hold under sandwich errors." if sandwich else "A lower AIC is better."
    )
    columns: dict[str, Array] = {
        "model": np.array([fit.model.design.right_side for fit in fits], object)
    }
    columns |= {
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


def _test(larger: Fit, smaller: Fit, hypothesis: Hypothesis) -> tuple[float, int, str]:
    """Two maxima are the two that the test needs. Firth's test keeps the larger one's penalty."""
    big, small, df = larger.model.statistics, smaller.model.statistics, len(hypothesis[1])
    if big.method == small.method == "ml" and not larger.model.covariance.sandwich:
        gain = (big.loglik - larger.tally.constant) - (small.loglik - smaller.tally.constant)
        return max(2 * gain, 0) if df else 0, df, "Likelihood-ratio tests."
    (chi2,), _, kind = hypothesis_statistics(larger, [hypothesis])
    return chi2, df, kind


def _check_same_rows(first: Fit, second: Fit) -> None:
    one, other = (fit.model.design.plan for fit in (first, second))
    both = one.kinds.items() & other.kinds.items()
    shared = sorted(name for name, _ in both if name in one.predictors | other.predictors)
    if first.tally.n != second.tally.n:
        difference = (
            f"one has {pluralize(first.tally.n, 'observation')} and the other "
            f"{second.tally.n:,.10g}"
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
    yes, no = rows.weighted_outcomes()
    hashes = np.zeros(len(rows), np.uint64)
    if batch.start is not None:
        np.multiply(
            batch.start + rows.places, _MIXER, out=hashes, casting="unsafe", dtype=np.uint64
        )
    columns = (batch.columns[name] for name in shared)
    used = (each if rows.used is None else each.take(rows.used) for each in columns)
    for values in (yes + np.pi * no, *map(_as_numbers, used)):
        hashes ^= values.view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXER
    return int((hashes ^ hashes >> np.uint64(29)).sum())


def _as_numbers(column: Column) -> Floats:
    """With one pattern of bits for each value, 0 and the gaps included."""
    if column.kind is Kind.TEXT:
        checks = [float(crc32(level_key(each).encode(errors="replace"))) for each in column.labels]
        return lookup_by_code(checks, _GAP, column.values)
    numbers, gaps = column.floats() + 0.0, column.missing()
    return numbers if gaps is None else np.where(gaps, _GAP, numbers)


def _nested_hypothesis(larger: Fit, smaller: Fit) -> Hypothesis | None:
    """None unless every column of the smaller model is a combination of the larger one's."""
    big, small = larger.model.design, smaller.model.design
    if (
        big.plan.special.offset != small.plan.special.offset
        or not small.plan.predictors.items() <= big.plan.kinds.items()
    ):
        return None
    own, theirs = _column_identities(big), _column_identities(small)
    extra = np.array([at for meaning, at in theirs.items() if meaning not in own], np.intp)
    others = [at for meaning, at in own.items() if meaning not in theirs]
    if not len(extra):
        return drop_columns_hypothesis(larger.model, others)
    packer, scorer, batches = DesignMatrixBuilder(big), Predictor(smaller.model), larger.batches()
    aliases = find_basis(
        batches.flat_map(partial(_joint_blocks, packer, scorer, extra)), big.n_columns + len(extra)
    ).aliases
    repeats = aliases.null_vectors[aliases.columns >= big.n_columns, : big.n_columns]
    return (
        drop_columns_hypothesis(larger.model, others, repeats)
        if len(repeats) == len(extra)
        else None
    )


def _column_identities(design: Design) -> dict[object, int]:
    """Each column by what it holds, which its name does not settle: knots and edges may differ."""
    meanings: dict[object, int] = {frozenset(): 0} if design.intercept else {}
    for term in design.terms:
        factors = [design.factors[at] for at in term.factors]
        for column, parts in zip(term.columns, term.combinations(), strict=True):
            pairs = zip(factors, parts, strict=True)
            meanings[
                frozenset((f.node, f.knots, f.levels[at] if f.levels else at) for f, at in pairs)
            ] = column
    return meanings


def _joint_blocks(
    packer: DesignMatrixBuilder, scorer: Predictor, extra: Array, batch: Batch
) -> Iterator[BinomialBlock]:
    rows = used_rows(packer.design, batch)
    values = scorer.factor_values(used_batch(batch, rows))[0]
    for cut in packer.block_slices(len(rows)):
        block = packer.from_rows(rows.take(cut))
        added = scorer.builder.from_values([each[cut] for each in values], block.yes, block.no)
        yield block.extended(added.select(extra).to_dense().T)
