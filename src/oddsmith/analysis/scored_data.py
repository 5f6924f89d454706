"""A model's predictions for a table's rows, beside their outcomes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import isclose
from typing import TypedDict

from oddsmith.analysis.scores import LOG_ODDS, Scores, Totals, scored, totals_of
from oddsmith.batch import Batch, Column, Kind
from oddsmith.design.learn import check_levels_named
from oddsmith.design.plan import Plan, make_plan
from oddsmith.design.pooling import refuse_other_answers
from oddsmith.design.rows import Rows, Tally, encode
from oddsmith.design.special import SpecialColumns
from oddsmith.errors import OddsmithError, counted, suggestion
from oddsmith.formula.parser import Formula, parse_expression
from oddsmith.formula.tree import Name, Node, Number, is_condition
from oddsmith.model.fit import Fit
from oddsmith.model.model import Model
from oddsmith.model.scoring import Scorer, Unscored
from oddsmith.sources.source import Source, plain_name
from oddsmith.sources.stream import Stream, add_each
from oddsmith.table import distinct_names

_WITHOUT = {
    "counts": "each row counts once",
    "weights": "the rows are not weighted",
    "cluster": "the intervals take the rows as independent",
}


class Columns(TypedDict, total=False):
    """Where the data hold the outcome, and how the rows count, if not as in the fit."""

    outcome: str | None
    event: object
    counts: str | None
    trials: str | None
    weights: str | None
    cluster: str | None


@dataclass(frozen=True)
class ScoredData:
    """`notes` say what the rows are; `warnings` are what the user must know of them."""

    scores: Scores
    apparent: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def title(self, subject: str) -> str:
        return f"Apparent {subject}" if self.apparent else subject[0].upper() + subject[1:]


@dataclass(frozen=True)
class _Part:
    rows: Rows
    tally: Tally
    unscored: Unscored

    @property
    def owned_bytes(self) -> int:
        return self.rows.owned_bytes


@contextmanager
def fitting_rows(fit: Fit) -> Iterator[ScoredData]:
    with fit.predictions() as predicted:
        rows = predicted.map(lambda part: scored(part, part.values[0]))
        plan = fit.model.design.plan
        yield _described(plan, _scores(plan, rows, rows.fold(totals_of)), True, ())


@contextmanager
def other_rows(model: Model, source: Source, columns: Columns) -> Iterator[ScoredData]:
    plan, warnings = _outcome_plan(model, source, columns)
    source = source.with_gaps(model.gaps)
    batches = source.batches({**plan.kinds, **model.design.plan.predictors})
    with batches.map(partial(_batch_part, Scorer(model), plan)).cached() as parts:
        totals, tally, unscored = parts.fold(
            lambda part: (totals_of(part.rows), part.tally, part.unscored), add_each
        )
        if columns.get("outcome") is not None or columns.get("event") is not None:
            check_levels_named(plan, tally, source)
        assert plan.outcome is not None
        refuse_other_answers(plan.outcome, tally.outcome_levels)
        if tally.dropped:
            causes = Counter(tally.gaps) | unscored.gaps
            why = replace(unscored, gaps=causes).causes()
            warnings += (f"Left out {tally.dropped:,} of {counted(tally.rows, 'row')}: {why}.",)
        if not totals.n:
            raise OddsmithError(
                " ".join(["No row has both an outcome and a prediction.", *warnings[-1:]])
                + " Check the data."
            )
        scores = _scores(plan, parts.map(lambda part: part.rows), totals)
        yield _described(plan, scores, _same(model, scores, tally), warnings)


def _batch_part(scorer: Scorer, plan: Plan, batch: Batch) -> _Part:
    log_odds, unscored = scorer.log_odds(batch)
    # As the plan's only term, a missing prediction drops its row like any missing value.
    (name,) = distinct_names([LOG_ODDS.name], batch.columns)
    plan = replace(plan, terms=replace(plan.terms, factors=(Name(name),), terms=((0,),)))
    rows = encode(plan, batch.with_columns({name: Column(Kind.NUMBER, log_odds)}))
    del rows.tally.gaps[name]
    return _Part(scored(rows, rows.values[0].astype(float)), rows.tally, unscored)


def _outcome_plan(model: Model, source: Source, columns: Columns) -> tuple[Plan, tuple[str, ...]]:
    """A plan with no terms, and a warning of each column of the fit that the data lack."""
    for unknown in columns.keys() - Columns.__annotations__.keys():
        hint = suggestion(unknown, Columns.__annotations__, "option")
        raise OddsmithError(f"There is no option {unknown!r}. {hint}")
    fitted, outcome, event = model.design.plan, columns.get("outcome"), columns.get("event")
    node = _outcome_node(fitted, outcome, event)
    present = set(map(plain_name, source.names))
    options: dict[str, object] = {}
    lacking = []
    for option in ("counts", "trials", "weights", "cluster"):
        name = getattr(fitted.options, option)
        if option in columns:
            options[option] = columns.get(option)
        elif name is not None and plain_name(name) in present:
            options[option] = name
        elif name is not None and option in _WITHOUT:
            lacking.append(f"The data have no column {name!r}, so {_WITHOUT[option]}.")
        elif name is not None and outcome is None:
            raise OddsmithError(
                f"The data have no column {name!r}, which held the trials. Name theirs with "
                "trials=, or give trials=None if each row is one observation."
            )
    formula = Formula(node, Number(1, "1"))
    plan = make_plan(formula, source, SpecialColumns(**options), event)  # type: ignore[arg-type]
    return plan, tuple(lacking)


def _outcome_node(fitted: Plan, outcome: object, event: object) -> Node:
    if isinstance(outcome, str):
        return parse_expression(outcome)
    if outcome is not None:
        raise OddsmithError(
            "outcome= is a column's name or a condition, as on the left side of a formula. "
            "Put the outcomes in the table."
        )
    if fitted.outcome is None or (event is not None and is_condition(fitted.outcome.node)):
        cause = "event= needs outcome=" if fitted.outcome else "Known odds name no outcome"
        raise OddsmithError(
            f"{cause}. Give it as on the left side of a formula: outcome='died', or "
            "outcome='status', event='bad'."
        )
    return fitted.outcome.node


def _same(model: Model, scores: Scores, tally: Tally) -> bool:
    """Whether these are the rows of the fit, handed over again: they have its likelihood."""
    evidence, totals = model.evidence, scores.totals
    if not model.from_data or (evidence.n, evidence.events) != (totals.n, totals.events):
        return False
    _, log_loss = scores.mean_losses[0]
    return isclose(tally.constant - log_loss * totals.n, evidence.loglik, rel_tol=1e-9)


def _scores(plan: Plan, rows: Stream[Rows], totals: Totals) -> Scores:
    cluster = plan.options.cluster if len(totals.clusters) > 1 else None
    return Scores(rows, totals, SpecialColumns(weights=plan.options.weights, cluster=cluster))


def _described(plan: Plan, scores: Scores, apparent: bool, warnings: tuple[str, ...]) -> ScoredData:
    assert plan.outcome is not None
    totals, weights, cluster = scores.totals, plan.options.weights, plan.options.cluster
    notes = [f"{plan.outcome.name} in {totals.events:,.0f} of {counted(totals.n, 'observation')}."]
    if apparent:
        notes.append(
            "Apparent: these are the rows that the model was fitted to, so it will do less well on "
            "new ones. validate() estimates by how much."
        )
    if weights is not None:
        notes.append(f"Weighted by {weights!r}.")
    if cluster is not None and scores.options.cluster is None:
        notes.append(f"All rows have one value of {cluster!r}, so {_WITHOUT['cluster']}.")
    elif cluster is not None:
        notes.append(f"Intervals allow for the clusters in {cluster!r}.")
    if not totals.both_outcomes:
        warnings += (
            f"The event, {plan.outcome.name}, occurs in {'all' if totals.events else 'none'} of "
            "these rows, so the measures that need both outcomes are NaN.",
        )
    return ScoredData(scores, apparent, (*notes, *warnings), warnings)
