"""Tests that part of a model is not needed: whole terms, or whatever a smaller model lacks."""

from collections.abc import Sequence

import numpy as np

from oddsmith.analysis.grouping import fitted_curves, term_groups
from oddsmith.batch import Array, Floats
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.inference.distributions import chi2_p
from oddsmith.inference.wald import wald_chi2
from oddsmith.model.fit import Estimate, Fit
from oddsmith.model.limits import check_likelihood_valid, fits_per_batch, objective_of
from oddsmith.model.model import FittedModel
from oddsmith.progress import track
from oddsmith.solvers.profile import lr_statistic
from oddsmith.table import DisplayColumn, Format, TableData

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
