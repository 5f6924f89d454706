"""Two models of the same rows: their AICs, and a test where one is the other with less."""

from collections.abc import Iterator
from functools import partial
from zlib import crc32

import numpy as np

from oddsmith.analysis.hypotheses import (
    TEST_COLUMNS,
    Hypothesis,
    drop_columns_hypothesis,
    hypothesis_statistics,
)
from oddsmith.analysis.parts import used_batch, used_rows
from oddsmith.batch import Array, Batch, Column, Floats, Kind
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.packing import DesignMatrixBuilder
from oddsmith.design.plan import Plan
from oddsmith.design.rows import encode_rows
from oddsmith.errors import OddsmithError, pluralize
from oddsmith.formula.levels import level_key, lookup_by_code
from oddsmith.inference.distributions import chi2_p
from oddsmith.model.fit import Fit
from oddsmith.model.limits import check_likelihood_valid
from oddsmith.model.scoring import Predictor
from oddsmith.model.searched import SearchRecord
from oddsmith.solvers.basis import find_basis
from oddsmith.table import DisplayColumn, Format, TableData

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
