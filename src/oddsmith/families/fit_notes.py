"""Separation and aliasing, in words."""

from collections.abc import Set

import numpy as np

from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.design.design import INTERCEPT, Design, Factor, Role
from oddsmith.design.outcome import OrdinalOutcome
from oddsmith.families.layout import ParameterLayout
from oddsmith.families.separation import NearSeparation, Separation
from oddsmith.formula.tree import columns_in
from oddsmith.optimize.aliasing import Aliases

_MAX_SHOWN = 4
# With an intercept for every m rows, log odds ratios are too large by about m / (m - 1).
_MANY_LEVELS, _TINY_LEVEL = 10, 10


def level_phrase(factor: Factor, level: int) -> str:
    """The rows at one level of a discrete factor: `race = white`, `not (age >= 65)`."""
    if factor.role is Role.CONDITION:
        if level:
            return factor.name
        return f"not ({factor.name})" if " " in factor.name else f"not {factor.name}"
    return f"{factor.name} = {factor.levels[level] if factor.levels else level}"


NEARLY_SEPARATED = (
    "The terms so nearly separate the outcomes that maximum likelihood did not converge."
)


def separation_sentence(design: Design, separation: Separation) -> str:
    if isinstance(separation, NearSeparation):
        return NEARLY_SEPARATED
    names = [design.names[at] for at in separation.columns]
    causes = [
        _one_sided(level_phrase(factor, level), n, events)
        for factor in _main_effects(design, set(separation.columns))
        for level, (n, events) in enumerate(zip(factor.n, factor.events, strict=True))
        if n and events in (0, n)
    ]
    if separation.complete:
        rows = pluralize(separation.n_perfectly_predicted, "row")
        cause = f"Complete separation: the terms predict all {rows} perfectly"
    elif causes:
        cause = f"Separation: {join_words(causes, _MAX_SHOWN)}"
    else:
        cause = (
            f"Separation: the terms predict {pluralize(separation.n_perfectly_predicted, 'row')} "
            "perfectly"
        )
    return infinite_estimates_sentence(cause, names)


def categorical_separation_sentence(
    design: Design, layout: ParameterLayout, separation: Separation
) -> str:
    """For an outcome of many levels. It names the empty cells that are to blame, if any are."""
    if isinstance(separation, NearSeparation):
        return NEARLY_SEPARATED
    assert design.response is not None
    levels, ordinal = design.response.levels, isinstance(design.plan.outcome, OrdinalOutcome)
    parameters = [layout.parameters[at] for at in separation.columns]
    causes = []
    for factor in _main_effects(design, {each.column for each in parameters}):
        for level, counts in enumerate(factor.outcome_n):
            absent = [repr(x) for x, n in zip(levels, counts, strict=True) if not n]
            rows = f"with {level_phrase(factor, level)}"
            if not (total := sum(counts)) or not absent:
                continue
            if total in ((counts[0], counts[-1]) if ordinal else counts):
                only = levels[counts.index(total)]
                subject = (
                    f"the one row {rows} is" if total == 1 else f"all {total:,.10g} rows {rows} are"
                )
                causes.append(f"{subject} {only!r}")
            elif not ordinal:
                missing = join_words(absent, _MAX_SHOWN, last="or")
                causes.append(f"none of the {pluralize(total, 'row')} {rows} is {missing}")
    if separation.complete:
        cause = "Complete separation: the terms predict every row's level perfectly"
    else:
        reason = join_words(causes, _MAX_SHOWN) or "the terms rule out some levels in some rows"
        cause = f"Separation: {reason}"
    return infinite_estimates_sentence(cause, [each.name for each in parameters])


def _main_effects(design: Design, columns: Set[int | None]) -> list[Factor]:
    """The factors whose own term has any of these columns."""
    terms = (x for x in design.terms if len(x.factors) == 1 and not columns.isdisjoint(x.columns))
    return [design.factors[term.factors[0]] for term in terms]


def infinite_estimates_sentence(cause: str, names: list[str]) -> str:
    return (
        f"{cause}, so the likelihood has no maximum, and ordinary estimates of {join_words(names)} "
        "would be infinite."
    )


def no_maximum(design: Design, separation: Separation) -> OddsmithError:
    return no_maximum_error(separation_sentence(design, separation))


def no_maximum_error(sentence: str) -> OddsmithError:
    return OddsmithError(
        f"{sentence} Leave method= out to get Firth's estimates, which are finite."
    )


def _one_sided(phrase: str, n: float, events: float) -> str:
    if n == 1:
        return f"the one row with {phrase} {'has' if events else 'lacks'} the event"
    if events:
        return f"all {pluralize(n, 'row')} with {phrase} have the event"
    return f"none of the {pluralize(n, 'row')} with {phrase} has the event"


def tiny_level_warnings(design: Design) -> tuple[str, ...]:
    """For a category that looks like matched sets: the incidental parameters problem."""
    if design.plan.family != "binary" or len(design.terms) < 2:
        return ()
    return tuple(
        f"{each.name} has {each.n_levels:,} levels, with only {sum(each.n) / each.n_levels:.2g} "
        "observations in each on average. Estimating so many can bias the other odds ratios away "
        "from 1: with pairs, it squares them. If the levels are matched sets or strata, take the "
        f"term out and give matched={columns_in(each.node)[0]!r}."
        for each in _main_effects(design, set(range(design.n_columns)))
        if each.n_levels >= _MANY_LEVELS and sum(each.n) <= _TINY_LEVEL * each.n_levels
    )


def aliasing_sentence(design: Design, aliases: Aliases) -> str:
    reasons = []
    for column, vector in zip(
        aliases.columns[: _MAX_SHOWN + 1], aliases.null_vectors, strict=False
    ):
        repeated = [design.names[at] for at in np.flatnonzero(vector) if at != column]
        if design.plan.special.matched is not None and not repeated:
            reason = "is constant within every informative set"
        elif not repeated:
            reason = "is 0 or false in every row"
        elif repeated == [INTERCEPT]:
            reason = f"is the same in every row, so it repeats the {INTERCEPT}"
        else:
            reason = f"{'repeats' if len(repeated) == 1 else 'follows from'} {join_words(repeated)}"
            reason += " within sets" * (design.plan.special.matched is not None)
        reasons.append(f"{design.names[column]} {reason}")
    more = len(aliases.columns) - len(reasons)
    if more:
        reasons.append(f"and {more:,} more, listed in `aliased`")
    return f"Aliased: {'; '.join(reasons)}."
