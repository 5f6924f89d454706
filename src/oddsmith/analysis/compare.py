"""Two models of the same rows: their AICs, and a test where one is the other with less."""

from collections.abc import Iterator, Mapping
from functools import partial
from zlib import crc32

import numpy as np

from oddsmith.analysis.hypotheses import TEST_COLUMNS, Hypothesis, statistics, without
from oddsmith.analysis.wald import chi2_p
from oddsmith.batch import Array, Batch, Column, Kind
from oddsmith.design.block import Block
from oddsmith.design.design import Design
from oddsmith.design.packing import Packer, recoded
from oddsmith.design.plan import Plan
from oddsmith.design.rows import encode
from oddsmith.errors import OddsmithError, counted
from oddsmith.formula.levels import by_code, level_key
from oddsmith.model.fit import Fit
from oddsmith.model.limits import check_likelihood_valid
from oddsmith.model.scoring import Scorer
from oddsmith.solvers.basis import find_basis
from oddsmith.table import Format, Shown, TableData


def comparison(first: Fit, second: Fit) -> TableData:
    fits = (first, second)
    evidence = [fit.model.evidence for fit in fits if fit.model.evidence]
    for fit, each in zip(fits, evidence, strict=True):
        if not each.sandwich or fit.model.searched or fit.model.cov is None:
            check_likelihood_valid(fit.model, "Comparisons")
    _check_same_rows(first, second)
    if len({(each.errors, each.clusters) for each in evidence}) > 1:
        raise OddsmithError(
            "The models have different kinds of errors. Fit both with the same robust= and "
            "cluster=."
        )
    larger = int(evidence[1].parameters >= evidence[0].parameters)
    hypothesis = _what_smaller_lacks(fits[larger], fits[1 - larger])
    chi2, df, p = np.full((3, 2), np.nan)
    notes = ["Neither model is the other with terms left out, so there is no test."]
    if hypothesis is not None:
        with fits[larger].open() as prepared:
            (chi2[1],), (df[1],), kind = statistics(fits[larger].estimate, prepared, [hypothesis])
        p[1] = chi2_p(chi2[1], int(df[1]))
        notes = [f"{kind.replace('tests', 'test')} A small p favours the larger model."]
    loglik, parameters = np.array([[each.loglik, each.parameters] for each in evidence]).T
    aic = 2 * parameters - 2 * loglik + (np.nan if evidence[0].sandwich else 0)
    notes.append(
        "AIC does not hold under sandwich errors."
        if evidence[0].sandwich
        else "A lower AIC is better."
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
        Shown("terms", "model"),
        Shown("coefficients", "parameters", Format.COUNT),
        Shown("log-likelihood", "loglik", Format.NUMBER),
        Shown("AIC", "aic", Format.NUMBER),
    )
    return TableData("Comparison", columns, shown + TEST_COLUMNS, tuple(notes))


def _check_same_rows(first: Fit, second: Fit) -> None:
    one, other = (fit.model.design.plan for fit in (first, second))
    shared = {
        name: kind for name, kind in one.predictors.items() if other.predictors.get(name) is kind
    }
    if first.tally.n != second.tally.n:
        difference = (
            f"one has {counted(first.tally.n, 'observation')} and the other {second.tally.n:,.10g}"
        )
    elif (
        len(
            {
                fit.batches().fold(partial(_fingerprint, fit.model.design.plan, shared)) % 2**64
                for fit in (first, second)
            }
        )
        > 1
    ):
        difference = "they are as many, but their places, outcomes, weights or values differ"
    else:
        return
    raise OddsmithError(
        f"The models were fitted to different rows: {difference}. Fit both to one table, after "
        "taking out the rows that have a missing value in a column of either."
    )


def _fingerprint(plan: Plan, shared: Mapping[str, Kind], batch: Batch) -> int:
    """A sum of one hash for each row used, so that it does not depend on the batches."""
    rows = encode(plan, batch)
    used = rows.places
    place = [] if batch.start is None else [batch.start + used]
    hashes = np.zeros(len(used), np.uint64)
    for values in (
        *place,
        *rows.weighted(),
        *(_as_numbers(batch.columns[name])[used] for name in sorted(shared)),
    ):
        hashes += (np.nan_to_num(values, nan=-7.7e77) + 0.0).astype(np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return int(hashes.sum())


def _as_numbers(column: Column) -> Array:
    if column.kind is not Kind.TEXT:
        return column.floats()
    return by_code(
        [crc32(level_key(each).encode(errors="replace")) for each in column.labels],
        -1,
        column.values,
    )


def _what_smaller_lacks(larger: Fit, smaller: Fit) -> Hypothesis | None:
    """None unless every column of the smaller model is a combination of the larger one's."""
    big, small = larger.model.design, smaller.model.design
    if (
        big.plan.options.offset != small.plan.options.offset
        or not small.plan.predictors.items() <= big.plan.kinds.items()
    ):
        return None
    own, theirs = _meanings(big), _meanings(small)
    extra = np.array([at for meaning, at in theirs.items() if meaning not in own], np.intp)
    others = [at for meaning, at in own.items() if meaning not in theirs]
    if not len(extra):
        return without(larger.model, others)
    packer, scorer, batches = Packer(big), Scorer(smaller.model), larger.batches()
    aliases = find_basis(
        batches.flat_map(partial(_side_by_side, packer, scorer, extra)), big.width + len(extra)
    ).aliases
    repeats = aliases.vectors[aliases.columns >= big.width, : big.width]
    return without(larger.model, others, repeats) if len(repeats) == len(extra) else None


def _meanings(design: Design) -> dict[object, int]:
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


def _side_by_side(packer: Packer, scorer: Scorer, extra: Array, batch: Batch) -> Iterator[Block]:
    rows = recoded(packer.design, encode(packer.design.plan, batch))
    values = scorer.factor_values(
        batch if rows.used is None else batch.take(np.flatnonzero(rows.used))
    )[0]
    for cut in packer.cuts(len(rows)):
        block = packer.block_of(rows.take(cut))
        added = scorer.packer.block([each[cut] for each in values], block.yes, block.no)
        yield block.extended(added.select(extra).matrix().T)
