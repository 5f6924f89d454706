"""The model frame: each factor's values and the response, for the complete rows of a batch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.design.extremes import Extremes, merged_extremes
from oddsmith.design.outcome import Outcome, Response, reject_missing_markers
from oddsmith.design.outcome_levels import OutcomeLevel, outcome_levels, pooled_non_answers
from oddsmith.design.plan import Plan
from oddsmith.design.special import FREQUENCIES, GROUP_KEYS
from oddsmith.formula.evaluate import Evaluator, union_masks
from oddsmith.formula.levels import as_levels
from oddsmith.formula.tree import Name, Node, columns_in, is_call, unparse

MAX_OUTCOME_LEVELS = 100

LevelLabels = tuple[str, ...] | None


@dataclass(frozen=True)
class RowCounts:
    """What was read, used and dropped. These add over batches."""

    rows: int = 0  # Read, whether used or not.
    dropped: int = 0
    # Dropped rows by column; they may overlap.
    missing_by_column: Counter[str] = field(default_factory=Counter)
    n: float = 0  # Observations: counts and trials add up.
    events: float = 0  # Of a binary outcome.
    weight: float = 0  # The observations' sampling weights.
    # The log binomial coefficients, which belong to the log-likelihood.
    log_binomial_coefficients: float = 0
    # Each expression and level that a condition compares, but that no row has matched.
    unmatched: frozenset[tuple[Node, Node]] = frozenset()
    outcome_levels: frozenset[OutcomeLevel] = frozenset()  # That a binary outcome pools.
    # Observations by label, of a many-level outcome.
    outcome_counts: Counter[str] = field(default_factory=Counter)
    non_answers: frozenset[tuple[Node, str]] = frozenset()  # That conditions among the terms pool.
    excluded: int = 0  # Rows outside a `subset`. They do not count as dropped.
    extremes: Mapping[str, Extremes] = field(default_factory=dict)  # Where they were measured.

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.missing_by_column + other.missing_by_column,
            self.n + other.n,
            self.events + other.events,
            self.weight + other.weight,
            self.log_binomial_coefficients + other.log_binomial_coefficients,
            self.unmatched & other.unmatched,
            self.outcome_levels | other.outcome_levels,
            self.outcome_counts + other.outcome_counts,
            self.non_answers | other.non_answers,
            self.excluded + other.excluded,
            merged_extremes(self.extremes, other.extremes),
        )


@dataclass(frozen=True)
class Rows:
    """Complete rows. A category's values are positions in its labels; 0/1 numbers are bool."""

    values: tuple[Array, ...]
    labels: tuple[LevelLabels, ...]
    response: Array  # Each row's events; or its position in `response_labels`.
    totals: Array | None = None  # Observations in each row; None for one each.
    # By option: the special columns but `FREQUENCIES`. Those that are not keys are float64.
    special: Mapping[str, Column] = field(default_factory=dict)
    used: Mask | None = None  # Which rows of their batch these are; None for all.
    row_counts: RowCounts = RowCounts()
    sums: tuple[float | None, ...] = ()  # Of each factor's values, where reading already gave them.
    is_aggregated: bool = False  # Whether equal rows have become counts.
    start: int | None = None  # That of their batch.
    response_labels: LevelLabels = None  # The levels of a many-level outcome.

    def __len__(self) -> int:
        return len(self.response)

    @property
    def weights(self) -> Floats | None:
        return self.special["weights"].values if "weights" in self.special else None

    @property
    def offset(self) -> Floats | None:
        return self.special["offset"].values if "offset" in self.special else None

    @property
    def cluster(self) -> Column | None:
        """What keeps rows together in a resample, or in a sandwich estimator."""
        return self.special.get("cluster", self.special.get("group"))

    def with_special(self, option: str, numbers: Floats | None) -> "Rows":
        """With other values in one numeric special column, or without it."""
        special = {name: each for name, each in self.special.items() if name != option}
        if numbers is not None:
            special[option] = Column(Kind.NUMBER, numbers)
        return replace(self, special=special)

    @property
    def single(self) -> bool:
        """Whether each row is just one observation."""
        return self.totals is None and self.weights is None

    @property
    def owned_bytes(self) -> int:
        special = (each.values for each in self.special.values())
        arrays = (*self.values, self.response, self.totals, *special)
        copied = self.used is not None
        return sum(x.nbytes for x in arrays if x is not None and (copied or x.flags.owndata))

    @property
    def batch_positions(self) -> Array:
        """Where these rows stand in their batch."""
        return np.arange(len(self)) if self.used is None else np.flatnonzero(self.used)

    def case_weights(self, scale: float = 1.0) -> Floats:
        """Each row's observations, times its sampling weight and `scale` if it has one."""
        totals = np.ones(len(self)) if self.totals is None else self.totals
        return totals if self.weights is None else totals * self.weights * scale

    def weighted_outcomes(self, scale: float = 1.0) -> tuple[Floats, Floats]:
        """Each row's weighted events and non-events, for a binary outcome."""
        assert self.response_labels is None
        yes = self.response.astype(np.float64)
        no = (1.0 if self.totals is None else self.totals) - yes
        if self.weights is None:
            return yes, no
        return yes * self.weights * scale, no * self.weights * scale

    def take(self, at: Array | slice) -> "Rows":
        """The rows at these positions; `at` is not a mask."""

        def of(array: Array) -> Array:
            # `take` is the faster, but first copies an array that is not contiguous.
            return array.take(at) if isinstance(at, np.ndarray) and array.flags.forc else array[at]

        return Rows(
            tuple(map(of, self.values)),
            self.labels,
            of(self.response),
            None if self.totals is None else of(self.totals),
            {option: column.take(at) for option, column in self.special.items()},
            response_labels=self.response_labels,
        )


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    """Rows end to end, under labels that they share."""
    if len(parts) == 1:
        return parts[0]
    first = parts[0]
    factors = [
        _concatenated([(part.values[at], part.labels[at]) for part in parts])
        for at in range(len(first.values))
    ]
    special = {}
    for option, column in first.special.items():
        text, pieces = column.kind is Kind.TEXT, [part.special[option] for part in parts]
        values, labels = _concatenated([(x.values, x.labels if text else None) for x in pieces])
        special[option] = Column(column.kind, values, labels=labels or ())
    totals = None
    if any(part.totals is not None for part in parts):
        totals = np.concatenate([np.ones(len(x)) if x.totals is None else x.totals for x in parts])
    response, levels = _concatenated([(part.response, part.response_labels) for part in parts])
    return Rows(
        tuple(values for values, _ in factors),
        tuple(labels for _, labels in factors),
        response,
        totals,
        special,
        response_labels=levels,
    )


def _concatenated(pieces: Sequence[tuple[Array, LevelLabels]]) -> tuple[Array, LevelLabels]:
    if pieces[0][1] is None:
        return np.concatenate([values for values, _ in pieces]), None
    shared: dict[str, int] = {}
    codes = [
        np.array([shared.setdefault(label, len(shared)) for label in labels or ()], np.int32)[own]
        for own, labels in pieces
    ]
    return np.concatenate(codes), tuple(shared)


def encode_rows(plan: Plan, batch: Batch) -> Rows:
    """Evaluate the formula, and drop the rows that have a missing value or no weight."""
    assert plan.outcome is not None
    reject_missing_markers(plan.outcome, batch)
    evaluator = Evaluator(batch)
    options = {option: evaluator.column(name) for option, name in plan.special.given.items()}
    outcome = evaluator.value(plan.outcome.node)
    factors = [evaluator.value(node) for node in plan.terms.factors]
    missing, gaps = missing_rows(
        evaluator,
        [plan.outcome.node, *plan.terms.factors, *map(Name, plan.special.given.values())],
        [outcome, *factors, *options.values()],
        batch.excluded,
    )
    if "matched" in options:
        _check_sets_named(plan, batch, options["matched"], outcome)
    response = _response(plan, batch, outcome, options)
    totals, weights = response.totals, _amounts(plan, batch, options, "weights")
    unused = union_masks(missing, batch.excluded)
    for amounts in (totals, weights):
        if amounts is not None and not amounts.all():
            unused = union_masks(unused, amounts == 0)

    rows = Rows(
        tuple(factor.values for factor in factors),
        tuple(factor.labels if factor.kind is Kind.TEXT else None for factor in factors),
        response.values,
        totals,
        {name: _carried(name, each) for name, each in options.items() if name not in FREQUENCIES},
        response_labels=response.labels,
    )
    used = None if unused is None else ~unused
    if used is not None:
        rows = rows.take(np.flatnonzero(used))
    n = len(rows) if rows.totals is None else float(rows.totals.sum())
    tally = RowCounts(
        rows=batch.n_rows,
        dropped=0 if missing is None else int(np.count_nonzero(missing)),
        excluded=0 if batch.excluded is None else int(np.count_nonzero(batch.excluded)),
        missing_by_column=gaps,
        n=n,
        weight=n if rows.weights is None else float(np.sum(rows.case_weights())),
        unmatched=frozenset(evaluator.unmatched),
        non_answers=pooled_non_answers(plan.terms.factors, evaluator, used),
    )
    if response.labels is None:
        logs = response.log_coefficients
        tally = replace(
            tally,
            events=int(np.count_nonzero(rows.response))
            if totals is None
            else float(rows.response.sum()),
            log_binomial_coefficients=0
            if logs is None
            else float((logs if used is None else logs[used]).sum()),
            outcome_levels=outcome_levels(plan.outcome, evaluator, outcome.values, used),
        )
    else:
        tally = replace(tally, outcome_counts=_outcome_counts(plan.outcome, rows))
    plain = used is None and totals is None and weights is None
    nodes = plan.terms.factors
    return replace(
        rows,
        values=tuple(map(_narrowed, nodes, rows.values, rows.labels)),
        used=used,
        start=batch.start,
        row_counts=tally,
        sums=tuple(
            evaluator.sums.get(n.name) if plain and isinstance(n, Name) else None for n in nodes
        ),
    )


def _check_sets_named(plan: Plan, batch: Batch, sets: Column, outcome: Column) -> None:
    """Refuse a missing set identifier. It often means that only each set's first row has one."""
    gaps, no_outcome = sets.missing_mask, outcome.missing_mask
    if gaps is not None and (gaps := gaps if no_outcome is None else gaps & ~no_outcome).any():
        raise OddsmithError(
            f"matched={plan.special.matched!r} has no value in "
            f"{batch.row_label(int(gaps.argmax()))}. Every row needs its set: fill it in, or take "
            "out the rows that were not matched."
        )


def _outcome_counts(outcome: Outcome, rows: Rows) -> Counter[str]:
    counts, labels = np.bincount(rows.response, rows.totals), rows.response_labels or ()
    present = np.flatnonzero(counts)
    check_outcome_level_count(outcome, len(present))
    return Counter({labels[at]: counts[at].item() for at in present})


def check_outcome_level_count(outcome: Outcome, count: int) -> None:
    if count > MAX_OUTCOME_LEVELS:
        raise OddsmithError(
            f"The outcome {outcome.name!r} has more than {MAX_OUTCOME_LEVELS} different values, "
            "which is the limit. Group them, with bins() for numbers or groups() for text."
        )


def _carried(option: str, column: Column) -> Column:
    if option not in GROUP_KEYS:
        return Column(Kind.NUMBER, column.floats())
    return as_levels(column) if column.kind is Kind.BOOLEAN else column


def missing_rows(
    evaluator: Evaluator,
    nodes: Sequence[Node],
    values: Sequence[Column],
    excluded: Mask | None = None,
) -> tuple[Mask | None, Counter[str]]:
    """The rows in which any value is missing, and how many of them each column is to blame for."""
    missing = None
    blamed: dict[str, Mask | None] = {}
    for node, column in zip(nodes, values, strict=True):
        if column.missing_mask is not None:
            missing = union_masks(missing, column.missing_mask)
            for name in columns_in(node):
                if (gaps := evaluator.column(name).missing_mask) is not None:
                    own = gaps if gaps is column.missing_mask else gaps & column.missing_mask
                    blamed[name] = union_masks(blamed.get(name), own)
    if excluded is not None and missing is not None:
        missing = missing & ~excluded
        blamed = {name: missing & np.asarray(at) for name, at in blamed.items()}
    return missing, +Counter(
        {name: int(np.count_nonzero(np.asarray(at))) for name, at in blamed.items()}
    )


def _narrowed(node: Node, values: Array, labels: LevelLabels) -> Array:
    """Numbers that are all 0 or 1 as bool, so that they reduce to counts as conditions do."""
    if labels is not None or values.dtype == bool or is_call(node, "spline"):
        return values
    if len(values) and values.item(0) not in (0, 1):
        return values
    ones: Array = values == 1
    return ones if np.count_nonzero(ones) + np.count_nonzero(values == 0) == len(values) else values


def _response(plan: Plan, batch: Batch, outcome: Column, options: dict[str, Column]) -> Response:
    assert plan.outcome is not None
    counts, trials = (_amounts(plan, batch, options, option) for option in ("counts", "trials"))
    if trials is None:
        return plan.outcome.encode(outcome, counts)

    from scipy.special import gammaln

    numbers = outcome.floats()
    wrong = (numbers < 0) | (numbers > trials) | (np.abs(numbers - np.rint(numbers)) > 1e-6)
    if wrong.any():
        row = int(wrong.argmax())
        raise OddsmithError(
            f"The outcome {unparse(plan.outcome.node)!r} is {numbers[row]:.10g} in "
            f"{batch.row_label(row)}, where {plan.special.trials!r} is {trials[row]:.10g}. With "
            "trials=, it must be a whole number of events from 0 to the trials, not a proportion."
        )
    numbers = np.rint(numbers)
    logs = gammaln(trials + 1) - gammaln(numbers + 1) - gammaln(trials - numbers + 1)
    repeats = 1.0 if counts is None else counts
    return Response(numbers * repeats, None, trials * repeats, logs * repeats)


def _amounts(plan: Plan, batch: Batch, options: dict[str, Column], option: str) -> Floats | None:
    """The checked values of the counts, trials or weights column, if there is one."""
    if option not in options:
        return None
    amounts = options[option].floats()
    whole = amounts if option == "weights" else np.rint(amounts)
    wrong = (amounts < 0) | (np.abs(amounts - whole) > 1e-6)
    if wrong.any():
        row = int(wrong.argmax())
        remedy = "Correct it." if amounts[row] < 0 else "For sampling weights, use weights=."
        raise OddsmithError(
            f"Column {plan.special.given[option]!r} has {amounts[row]:.10g} in "
            f"{batch.row_label(row)}, but {option} must be "
            f"{'' if option == 'weights' else 'whole '}numbers, 0 or more. {remedy}"
        )
    return whole
