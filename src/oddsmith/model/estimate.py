"""Maximum likelihood, and Firth's estimates where that has no answer or they are asked for."""

from dataclasses import replace
from math import log
from typing import Any

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.confined import confined_columns
from oddsmith.model.findings import aliasing_sentence, separation_sentence
from oddsmith.model.fit import Estimate
from oddsmith.model.model import Evidence, Model
from oddsmith.model.sandwich import sandwich
from oddsmith.solvers.firth import fit_firth, intercept_shift
from oddsmith.solvers.likelihood import log_likelihood
from oddsmith.solvers.maximum import maximise
from oddsmith.solvers.newton import Peak
from oddsmith.solvers.problem import Problem, pose
from oddsmith.solvers.separation import Separation

METHODS = ("auto", "ml", "firth", "flic")
_FEW_CLUSTERS = 30


def estimate(prepared: Prepared, method: str, robust: bool) -> Estimate:
    design, problem, asked = prepared.design, problem_of(prepared), method
    if method == "flic" and not design.intercept:
        raise OddsmithError(
            "FLIC refits the intercept, and this model has none. Use method='firth'."
        )
    problem, found = maximise(problem)
    separation = found if isinstance(found, Separation) else None
    warnings = []
    if separation is not None:
        sentence = separation_sentence(design, separation)
        if method == "ml":
            raise OddsmithError(
                f"{sentence} Leave method= out to get Firth's estimates, which are finite."
            )
        if method == "auto":
            method = "flic" if design.intercept else "firth"
        warnings.append(f"{sentence} These are Firth's estimates, which are finite.")
    if isinstance(found, Peak) and method in ("auto", "ml"):
        method, peak = "ml", found
    else:
        problem, peak = fit_firth(problem, found.coefficients if isinstance(found, Peak) else None)

    basis = problem.basis
    coefficients = basis.original(peak.coefficients[0]).copy()
    if method == "flic":
        shift, loglik = intercept_shift(problem.blocks, peak.coefficients[0])
        coefficients[0] += shift
    else:
        loglik = peak.value.item() if method == "ml" else log_likelihood(problem.raw, coefficients)
    separated = separation.columns if separation else ()
    names = tuple(design.names[at] for at in separated)
    evidence = evidence_of(prepared, method, loglik, len(basis.kept), separation=names, asked=asked)
    inner, evidence, notes = covariance(prepared, problem, peak, evidence, robust)
    cov = basis.covariance(inner)
    if separated and evidence.sandwich:
        _blank(cov, list(separated))
        warnings[0] += (
            " Sandwich errors would invent significance for those terms, so they have no error, "
            "interval or p-value."
        )
    if evidence.clusters and (confined := confined_columns(prepared)):
        _blank(cov, confined)
        warnings.append(
            f"No error, interval or p-value for {listing(design.names[at] for at in confined)}: "
            "they rest on a level that occurs in only one cluster, and cluster errors would "
            "invent significance there."
        )
    if len(aliased := basis.aliases.columns):
        coefficients[aliased] = np.nan
        _blank(cov, aliased)
        warnings.append(
            f"{aliasing_sentence(design, basis.aliases)} An aliased term has no coefficient, and "
            "those that it repeats carry its effect too."
        )
    model = Model(
        design,
        coefficients,
        basis.aliases,
        cov,
        evidence,
        tuple(warnings),
        notes,
        root=basis.root(inner),
    )
    return Estimate(model, basis, peak)


def problem_of(prepared: Prepared) -> Problem:
    design, tally = prepared.design, prepared.tally
    start = np.zeros(design.width)
    has_offset = design.plan.options.offset is not None
    if design.intercept:
        start[0] = log(tally.events / (tally.n - tally.events))
        if has_offset:
            start[0] -= prepared.rows.fold(_offset_sum) / prepared.size
    return pose(prepared.blocks, prepared.sample, start, has_offset)


def evidence_of(
    prepared: Prepared, method: str, loglik: float, parameters: int, **more: Any
) -> Evidence:
    """`loglik` is the solvers' own, without the binomial coefficients."""
    tally = prepared.tally
    used = tally.rows - tally.dropped
    return Evidence(
        method,
        loglik + tally.constant,
        tally.n,
        tally.events,
        used,
        tally.dropped,
        parameters,
        **more,
    )


def covariance(
    prepared: Prepared, problem: Problem, peak: Peak, evidence: Evidence, robust: bool
) -> tuple[Floats, Evidence, tuple[str, ...]]:
    """In the basis: the inverse information, or the sandwich; and what to say of it."""
    options, basis, inverse = prepared.design.plan.options, problem.basis, peak.inverse[0]
    if not robust and options.weights is None and options.cluster is None:
        return inverse, evidence, ()
    packer = prepared.packer
    inverse, clusters = sandwich(prepared, lambda rows: basis.block(packer.block_of(rows)), peak)
    evidence = replace(evidence, errors="cluster" if clusters else "robust", clusters=clusters)
    few = (
        f"With only {clusters} clusters, sandwich errors tend to be too small, and the intervals "
        "too narrow.",
    )
    return inverse, evidence, few if 0 < clusters < _FEW_CLUSTERS else ()


def _blank(cov: Floats, columns: Any) -> None:
    cov[columns] = cov[:, columns] = np.nan


def _offset_sum(rows: Rows) -> float:
    return 0.0 if rows.offset is None else float(rows.offset.sum())
