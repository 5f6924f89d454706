"""Whether the odds ratios multiply: the model against itself plus a free term for each pattern."""

from functools import partial

import numpy as np

from oddsmith.analysis.hypotheses import TEST_COLUMNS
from oddsmith.analysis.pattern_simulation import simulated_statistics
from oddsmith.analysis.patterns import (
    Patterns,
    discrete_factors,
    has_numbers,
    observed_patterns,
)
from oddsmith.analysis.wald import chi2_p, wald_chi2
from oddsmith.design.block import Block
from oddsmith.design.counts import pattern_numbers
from oddsmith.design.packing import Packer
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError
from oddsmith.model.estimate import problem_of
from oddsmith.model.model import Model
from oddsmith.model.sandwich import sandwich
from oddsmith.solvers.likelihood import saturated
from oddsmith.solvers.maximum import Problem, maximise, not_converged, pose, supremum
from oddsmith.solvers.newton import Peak
from oddsmith.table import TableData

MOST_FREE_TERMS = 3_000


def multiplicativity(model: Model, prepared: Prepared, seed: int) -> TableData:
    evidence, design = model.evidence, model.design
    if evidence is None or model.cov is None:
        raise OddsmithError(
            "multiplicativity() needs an unpenalised fit that converged, not one by "
            f"{model.method}. "
            "Fit the same terms with om.fit and no method=."
        )
    patterns = observed_patterns(prepared, model.effective)
    free, df = None, len(patterns) - evidence.parameters
    if len(patterns) > 1 and (has_numbers(design) or evidence.sandwich):
        free = _free_problem(prepared, patterns)
        df = len(free.basis.kept) - evidence.parameters
    if df <= 0:
        return _table(0.0, 0, np.nan, "")
    if free is not None and evidence.sandwich:
        return _wald(prepared, patterns, free, df)

    own = evidence.loglik - prepared.tally.constant
    if model.method != "ml":
        own = _highest(problem_of(prepared), model)
    best = float(saturated(patterns.yes, patterns.no)) if free is None else _highest(free, model)
    chi2 = max(2 * (best - own), 0.0)
    how = "Likelihood-ratio test against the same model plus a free term for each pattern."
    if min(patterns.expected.min(), (patterns.yes + patterns.no - patterns.expected).min()) >= 5:
        return _table(chi2, df, chi2_p(chi2, df), how)
    drawn = simulated_statistics(model, prepared, patterns, free.blocks if free else None, seed)
    how += (
        f" An expected count is below 5, so p is simulated: {len(drawn):,} data sets drawn from "
        f"the model, with seed {seed}."
    )
    return _table(chi2, df, (1 + np.count_nonzero(drawn >= chi2 - 1e-4)) / (1 + len(drawn)), how)


def _free_problem(prepared: Prepared, patterns: Patterns) -> Problem:
    if len(patterns) > MOST_FREE_TERMS:
        raise OddsmithError(
            f"This test would fit a term for each of {len(patterns):,} patterns; the limit is "
            f"{MOST_FREE_TERMS:,}. Test the interactions that you suspect with tests()."
        )
    blocks = prepared.packer.cut(prepared.rows).map(
        partial(_with_free_terms, prepared.packer, patterns)
    )
    design = prepared.design
    return pose(
        blocks, None, np.zeros(design.width + len(patterns)), design.plan.options.offset is not None
    )


def _wald(prepared: Prepared, patterns: Patterns, free: Problem, df: int) -> TableData:
    peak = maximise(free)
    if not isinstance(peak, Peak):
        why = "Some pattern has only one outcome, and sandwich errors are not valid then."
        return _table(np.nan, df, np.nan, why)
    basis, packer = free.basis, prepared.packer
    cov, _ = sandwich(
        prepared, lambda rows: basis.block(_with_free_terms(packer, patterns, rows)), peak
    )
    chi2 = wald_chi2(peak.coefficients[0, -df:], cov[-df:, -df:])
    return _table(chi2, df, chi2_p(chi2, df), "Wald test, with sandwich errors.")


def _with_free_terms(packer: Packer, patterns: Patterns, rows: Rows) -> Block:
    design = packer.design
    factors = discrete_factors(design)
    sizes = [design.factors[at].size for at in factors]
    codes = pattern_numbers(patterns.levels, [rows.values[at] for at in factors], sizes)
    return packer.block_of(rows).with_category(codes, len(patterns))


def _highest(problem: Problem, model: Model) -> float:
    start = np.zeros((1, problem.basis.width))
    if model.method == "ml":
        start[0, : model.design.width] = model.effective
    peak = supremum(lambda _: problem.blocks, problem.basis.own(start))
    return float(peak.value[0]) if peak.converged[0] else not_converged()


def _table(chi2: float, df: int, p: float, how: str) -> TableData:
    if not df:
        verdict = (
            "There is nothing to test: the model already has a term for each pattern that occurs."
        )
    elif np.isnan(p):
        verdict = "There is no p-value."
    elif p < 0.05:
        verdict = (
            "The odds ratios do not multiply: some patterns differ from the model by more than "
            "chance. Add an interaction, such as a:b."
        )
    else:
        verdict = (
            "The data are consistent with odds ratios that multiply, though few rows could not "
            "show otherwise."
        )
    return TableData(
        "Do the odds ratios multiply?",
        {"chi2": np.array([chi2]), "df": np.array([df]), "p": np.array([p])},
        TEST_COLUMNS,
        (verdict, how) if how else (verdict,),
    )
