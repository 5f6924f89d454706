"""How well a model will do on new rows, from repeating its whole fit on resamples."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.batched_bootstrap import Batched
from oddsmith.analysis.cross_validation import cross_validated
from oddsmith.analysis.performance import (
    AUC,
    LABELS,
    MEASURES,
    fits_its_own_rows,
    measure,
    measures_table,
    within_range,
)
from oddsmith.analysis.refitting import (
    FromRows,
    Part,
    Refitter,
    from_rows,
    from_source,
    keeps_its_terms,
)
from oddsmith.analysis.resample_log import Log
from oddsmith.analysis.scores import Scores, scored
from oddsmith.batch import Floats
from oddsmith.design.rows import Rows
from oddsmith.model.fit import Fit
from oddsmith.model.model import Model
from oddsmith.model.resampling import Resamples, deal_folds, draw_bootstrap
from oddsmith.model.scoring import Scorer
from oddsmith.progress import track
from oddsmith.sources.threads import in_order
from oddsmith.table import Format, Shown, TableData

_MUCH_OPTIMISM = 0.1  # In the AUC.


class Validated(NamedTuple):
    table: TableData
    warnings: list[str]


def validate(fit: Fit, bootstrap: int | None, folds: int, seed: int) -> Validated:
    if bootstrap is None:
        run = partial(_by_folds, fit, folds, seed)
    else:
        run = partial(_by_bootstrap, fit, bootstrap, seed)
    with (from_rows if keeps_its_terms(fit.model) else from_source)(fit) as refitter:
        return run(refitter)


def _by_folds(fit: Fit, folds: int, seed: int, refitter: Refitter) -> Validated:
    log = Log("fold", deal_folds(refitter.rows, folds, seed))
    count = log.resamples.count
    corrected = cross_validated(refitter, log)
    how = [
        f"Corrected by stratified {count}-fold cross-validation, with seed {seed}. The AUC is the "
        "mean of the folds'."
    ]
    if count < folds:
        how.append(f"There are {count} folds, not {folds}, so that each holds both outcomes.")
    return _validated(fit, _apparent(fit.model, refitter), corrected, how, log)


def _by_bootstrap(fit: Fit, count: int, seed: int, refitter: Refitter) -> Validated:
    """Efron's optimism (1983): each refit on its own resample, less the same on all the rows."""
    log = Log("resample", draw_bootstrap(refitter.rows, count, seed))
    alone = partial(_optimism, refitter, log, fit.model.evidence.n)
    found = (
        each if np.isfinite(each).all() else alone(number)
        for number, each in enumerate(_in_batches(fit, refitter, log.resamples))
    )
    optimisms = [each for each in track(found, "Bootstrapping", count) if each is not None]
    optimism = log.mean(np.array(optimisms), list(LABELS.values()))
    how = [f"Corrected for the mean optimism of {count:,} bootstrap resamples, with seed {seed}."]
    if optimism[AUC] > _MUCH_OPTIMISM:
        how.append(
            "The bootstrap corrects too little where a model overfits this much. Compare with "
            "cross-validation, the default."
        )
    apparent = _apparent(fit.model, refitter)
    return _validated(fit, apparent, within_range(apparent - optimism), how, log)


def _in_batches(fit: Fit, refitter: Refitter, resamples: Resamples) -> Iterator[Floats]:
    """Each resample's optimism, or NaN where it takes a fit of its own."""
    batched = (
        Batched.of(fit.estimate, refitter.prepared) if isinstance(refitter, FromRows) else None
    )
    if batched is None:
        return iter(np.full((resamples.count, len(MEASURES)), np.nan))
    numbers, step = range(resamples.count), batched.at_once
    tasks = (
        partial(batched.optimism, resamples, numbers[at : at + step]) for at in numbers[::step]
    )
    return chain.from_iterable(in_order(tasks))


def _optimism(refitter: Refitter, log: Log, n: float, number: int) -> Floats | None:
    if (model := log.refit(refitter, number)) is None:
        return None
    both = partial(_own_and_all, Scorer(model), log.resamples, number)
    with refitter.parts.map(both).cached() as parts:
        own = Scores.of(parts.map(lambda part: part.own))
        everyone = Scores.of(parts.map(lambda part: part.everyone))
        log.left_out(n - everyone.totals.n)
        calibrated = fits_its_own_rows(model)
        return measure(own, calibrated=calibrated).estimates - measure(everyone).estimates


class _Both(NamedTuple):
    own: Rows
    everyone: Rows

    @property
    def owned_bytes(self) -> int:
        return self.own.owned_bytes + self.everyone.owned_bytes


def _own_and_all(scorer: Scorer, resamples: Resamples, number: int, part: Part) -> _Both:
    rows, log_odds = part.rows, part.log_odds(scorer)
    return _Both(scored(rows, log_odds, resamples.training(rows, [number])), scored(rows, log_odds))


def _apparent(model: Model, refitter: Refitter) -> Floats:
    scorer = Scorer(model, refitter.packer)
    with refitter.parts.map(lambda part: scored(part.rows, part.log_odds(scorer))).cached() as rows:
        return measure(Scores.of(rows), calibrated=fits_its_own_rows(model)).estimates


def _validated(
    fit: Fit, apparent: Floats, corrected: Floats, how: list[str], log: Log
) -> Validated:
    if (cluster := fit.model.design.plan.options.cluster) is not None:
        how.append(f"Each cluster in {cluster!r} was kept whole.")
    table = measures_table(
        "Validation",
        LABELS,
        {"apparent": apparent, "corrected": corrected},
        [Shown(name.title(), name, Format.NUMBER) for name in ("apparent", "corrected")],
        how + log.notes,
    )
    return Validated(table, log.warnings)
