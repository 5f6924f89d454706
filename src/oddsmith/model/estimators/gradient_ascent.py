"""Gradient ascent as a method of fitting: for teaching, since it records every step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Integral, Real

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words, pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.design.design import Design
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.ascent import AscentTrace, gradient_ascent, safe_learning_rate
from oddsmith.families.binary.family import Binary, likelihood_problem
from oddsmith.families.binary.likelihood import likelihood_sums
from oddsmith.families.binary.maximise import maximise_likelihood
from oddsmith.families.fit_notes import aliasing_sentence, separation_sentence
from oddsmith.inference.covariance import Covariance
from oddsmith.inference.sandwich import covariance_of, few_clusters_warning, too_few_clusters
from oddsmith.model.estimators.base import Estimator, fit_statistics
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FittedModel
from oddsmith.optimize.newton import OptimizeResult

MAX_TRACE_CELLS = 50_000_000
_STOP_TOLERANCE, _CONVERGED_TOLERANCE = 1e-7, 1e-3  # In standard errors from the maximum.
# Limits on the steps when the user sets none.
_MAX_OPEN_STEPS, _STEPS_UNDER_SEPARATION, _MIN_STEPS = 200_000, 10_000, 100
_MAX_OPEN_WORK = 2e10  # Rows x coefficients x steps.


@dataclass(frozen=True)
class GradientAscent(Estimator):
    """Plain ascent on the summed log-likelihood: coefficients += rate * gradient, step by step.

    Left out, `rate` is the largest that is sure to converge, and `steps` run until the maximum is
    reached. `start` is one number for every coefficient, or a list or dict of them. The model's
    `trace` records each step.

    >>> import oddsmith as om
    >>> data = {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 0, 1, 1]}
    >>> model = om.fit("y ~ x", data, method=om.GradientAscent())
    >>> round(model.coef["x"], 4), model.converged
    (1.3863, True)
    """

    rate: float | None = None
    steps: int | None = None
    start: float | Sequence[float] | Mapping[str, float] = 0.0

    def __post_init__(self) -> None:
        rate: object = self.rate
        steps: object = self.steps
        if rate is not None and not (isinstance(rate, Real) and isfinite(rate) and float(rate) > 0):
            raise OddsmithError(f"rate must be a number above 0, such as 0.1, not {rate!r}.")
        if steps is not None and not (isinstance(steps, Integral) and int(steps) > 0):
            raise OddsmithError(f"steps must be a whole number above 0, not {steps!r}.")

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        problem, maximum = maximise_likelihood(likelihood_problem(prepared))
        design, basis = prepared.design, problem.basis
        safe_rate = safe_learning_rate(prepared.blocks)
        rate = self.rate or safe_rate
        cov = (
            basis.covariance(maximum.inverse_information[0])
            if isinstance(maximum, OptimizeResult)
            else None
        )

        def distance(gradient: Floats) -> float:
            return np.inf if cov is None else float(np.sqrt(np.abs(gradient @ cov @ gradient)))

        steps = self._steps(prepared, has_maximum=cov is not None)
        trace = gradient_ascent(
            prepared.blocks,
            self._start(design),
            rate,
            steps,
            lambda gradient: self.steps is None and distance(gradient) < _STOP_TOLERANCE,
        )
        if not len(trace.loglik):
            raise OddsmithError(
                f"Gradient ascent diverged at once. Use a rate of {safe_rate:.2g} or less."
            )
        end, loglik = trace.coefficients[-1], float(trace.loglik[-1])
        with np.errstate(over="ignore", invalid="ignore"):
            converged = (
                distance(likelihood_sums(prepared.blocks, end[np.newaxis], False).gradient[0])
                < _CONVERGED_TOLERANCE
            )
        statistics = fit_statistics(
            prepared, "gradient ascent", loglik, len(basis.kept), converged=converged
        )
        notes = [f"Gradient ascent took {pluralize(len(trace.loglik), 'step')} at rate {rate:.3g}."]
        warnings, covariance = [], Covariance.none(design.n_columns)
        if not isinstance(maximum, OptimizeResult):
            statistics = replace(
                statistics, separation=tuple(design.names[at] for at in maximum.columns)
            )
            warnings.append(
                f"{separation_sentence(design, maximum)} No maximum exists for gradient ascent to "
                "reach: the coefficients grow with every step, and these are only where it stopped."
            )
        elif converged:
            covariance, more = covariance_of(Binary(), prepared, basis, maximum, robust)
            notes += more
            if too_few_clusters(covariance):
                warnings.append(few_clusters_warning(design.plan, covariance))
        if not converged and (isinstance(maximum, OptimizeResult) or _decreased_late(trace)):
            warnings.append(
                _not_converged_message(
                    trace,
                    safe_rate,
                    maximum.value[0] - loglik if isinstance(maximum, OptimizeResult) else 0,
                )
            )
        if len(basis.aliases.columns):
            warnings.append(
                f"{aliasing_sentence(design, basis.aliases)} Gradient ascent keeps every term, so "
                "how they share their effect depends on the start, not on the data."
            )
            covariance = covariance.without_std_errors(
                np.flatnonzero(basis.aliases.null_vectors.any(axis=0))
            )
        model = FittedModel(
            design,
            end,
            basis.aliases,
            covariance,
            statistics,
            warnings=(*warnings,),
            notes=(*notes,),
        )
        return Estimate(
            model,
            tables={
                "trace": _trace_table(design, trace, prepared.row_counts.log_binomial_coefficients)
            },
        )

    def _steps(self, prepared: PreparedData, has_maximum: bool) -> int:
        width = prepared.design.n_columns
        max_steps = MAX_TRACE_CELLS // (2 * width)
        if self.steps is None:
            affordable = int(_MAX_OPEN_WORK / (prepared.n_rows * (width + 20)))
            wanted = _MAX_OPEN_STEPS if has_maximum else _STEPS_UNDER_SEPARATION
            return max(min(wanted, affordable, max_steps), _MIN_STEPS)
        if self.steps > max_steps:
            raise OddsmithError(
                f"The trace of this model holds at most {max_steps:,} steps. Ask for fewer."
            )
        return int(self.steps)

    def _start(self, design: Design) -> Floats:
        start = self.start
        if isinstance(start, Mapping):
            for name in start.keys() - set(design.names):
                raise OddsmithError(
                    f"start= names {name!r}, which is no coefficient. "
                    f"{did_you_mean(str(name), design.names, 'coefficient')}"
                )
            start = [start.get(name, 0.0) for name in design.names]
        try:
            values = np.array(np.broadcast_to(np.asarray(start, np.float64), design.n_columns))
        except (TypeError, ValueError):
            values = np.array([np.nan])
        if not np.isfinite(values).all():
            raise OddsmithError(
                f"start= takes one number, or one for each of {join_words(design.names)}."
            )
        return values


def _decreased_late(trace: AscentTrace) -> bool:
    """Whether the likelihood was still falling in the last half of the steps, beyond rounding."""
    late = trace.loglik[max(len(trace.loglik) // 2 - 1, 0) :]
    return (
        bool((late[1:] < late[:-1] * (1 + 1e-10) - 1e-12).any()) or late[-1] < trace.initial_loglik
    )


def _not_converged_message(trace: AscentTrace, safe_rate: float, shortfall: float) -> str:
    if _decreased_late(trace):
        return (
            "Gradient ascent diverged: its steps overshoot, so the log-likelihood falls instead of "
            f"rising. These are not estimates. Use a rate of {safe_rate:.2g} or less, or leave "
            "it out."
        )
    return (
        f"Gradient ascent stopped short: after {pluralize(len(trace.loglik), 'step')} the "
        f"log-likelihood is still {shortfall:.3g} below its maximum, so these are not the "
        "estimates. Take more steps, centre and scale the columns, or leave method= out."
    )


def _trace_table(design: Design, trace: AscentTrace, constant: float) -> TableData:
    names = distinct_names(design.names, taken=("step", "loglik"))
    columns = {"step": np.arange(1, len(trace.loglik) + 1), "loglik": trace.loglik + constant}
    shown = [
        DisplayColumn("step", "step", Format.COUNT),
        DisplayColumn("log-likelihood", "loglik", Format.NUMBER),
    ]
    for group, prefix, values in (
        ("Coefficient", "", trace.coefficients),
        ("Gradient used", "gradient ", trace.gradients),
    ):
        columns |= {prefix + name: each for name, each in zip(names, values.T, strict=True)}
        shown += (DisplayColumn(name, prefix + name, Format.NUMBER, group=group) for name in names)
    note = (
        "Each row has the gradient that a step used, and the coefficients and likelihood after it."
    )
    return TableData("Gradient ascent", columns, tuple(shown), (note,))
