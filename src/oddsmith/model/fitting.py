"""From a formula and a source to a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module

from oddsmith.design.learn import dropped_phrase
from oddsmith.design.plan import Options, make_plan
from oddsmith.design.pooling import pooling_note
from oddsmith.design.prepare import Prepared, prepare
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.formula.parser import Formula
from oddsmith.model.estimate import METHODS, estimate
from oddsmith.model.fit import Estimate, Fit
from oddsmith.solvers.matrices import LARGE
from oddsmith.sources.source import Source
from oddsmith.sources.stream import Ready
from oddsmith.sources.threads import one_blas_thread


class Method(ABC):
    """A way of fitting that has settings of its own."""

    @abstractmethod
    def estimate(self, prepared: Prepared, robust: bool) -> Estimate: ...


@dataclass(frozen=True)
class Settings:
    event: object = None
    reference: Mapping[str, object] = field(default_factory=dict)
    method: str | Method = "auto"
    options: Options = field(default_factory=Options)
    robust: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.method, Method) and self.method not in METHODS:
            raise OddsmithError(
                f"There is no method {self.method!r}. "
                f"{suggestion(str(self.method), METHODS, 'method')} "
                "Others are objects, such as om.GradientAscent() and om.Lasso()."
            )
        if not isinstance(self.reference, Mapping):
            raise OddsmithError("reference= takes a dict from column to level: {'race': 'white'}.")
        if self.robust not in (True, False):
            raise OddsmithError(f"robust= is True, for HC0 errors, or False; not {self.robust!r}.")


def fit_formula(
    formula: Formula, settings: Settings, source: Source, *, resample: bool = False
) -> Fit:
    """A `resample` may lack a level that the formula or `reference` names."""
    plan = make_plan(formula, source, settings.options, settings.event)
    kept = source.keep(plan.kinds)
    with prepare(plan, kept, settings.reference, resample=resample) as prepared, _blas(prepared):
        method = settings.method
        if isinstance(method, Method):
            found = method.estimate(prepared, settings.robust)
        else:
            found = estimate(prepared, method, settings.robust)
        return finished(
            found, prepared, source, kept, partial(fit_formula, formula, settings, resample=True)
        )


def _blas(prepared: Prepared) -> AbstractContextManager[None]:
    """BLAS's own threads only get in the way, but for large inverses; tiny fits never wake them."""
    width = prepared.design.width
    if width >= LARGE:
        import_module("scipy.linalg")  # Before the limit is set, so that it covers SciPy's BLAS.
    return one_blas_thread() if prepared.size * width > 5_000 and width < 1_500 else nullcontext()


def finished(
    found: Estimate,
    prepared: Prepared,
    source: Source,
    kept: Source,
    refit: Callable[[Source], Fit],
) -> Fit:
    """The fit, with what must be said of its data. `kept` is what `source.keep` gave."""
    tally, model, notes = prepared.tally, found.model, source.notes
    dropped = (f"Dropped {dropped_phrase(tally)}.",) if tally.dropped else ()
    outcome = prepared.design.plan.outcome
    pooled = pooling_note(outcome, tally.outcome_levels) if outcome else ()
    if dropped or notes or pooled:
        warnings = model.warnings + dropped
        model = replace(model, warnings=warnings, notes=model.notes + pooled, reading=notes)
        found = replace(found, model=model)
    # Rows that are views of the user's own table may change, so they are read and checked anew.
    rows = prepared.rows
    safe = isinstance(rows, Ready) and (rows.part.reduced or kept.steady)
    return Fit(found, kept, tally, prepared.size, prepared if safe else None, refit)
