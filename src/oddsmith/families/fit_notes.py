"""Separation and aliasing, in words."""

import numpy as np

from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.design.design import INTERCEPT, Design, Factor, Role
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import Aliases

_MAX_SHOWN = 4


def level_phrase(factor: Factor, level: int) -> str:
    """The rows at one level of a discrete factor: `race = white`, `not (age >= 65)`."""
    if factor.role is Role.CONDITION:
        return (
            factor.name
            if level
            else f"not ({factor.name})"
            if " " in factor.name
            else f"not {factor.name}"
        )
    return f"{factor.name} = {factor.levels[level] if factor.levels else level}"


def separation_sentence(design: Design, separation: Separation) -> str:
    columns = set(separation.columns)
    names = [design.names[at] for at in separation.columns]
    involved = [
        term.factors[0]
        for term in design.terms
        if len(term.factors) == 1 and columns & set(term.columns)
    ]
    causes = [
        _one_sided(level_phrase(factor, level), n, events)
        for factor in (design.factors[at] for at in involved)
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
    return (
        f"{cause}, so the likelihood has no maximum, and ordinary estimates of {join_words(names)} "
        "would be infinite."
    )


def no_maximum(design: Design, separation: Separation) -> OddsmithError:
    return OddsmithError(
        f"{separation_sentence(design, separation)} Leave method= out to get Firth's estimates, "
        "which are finite."
    )


def _one_sided(phrase: str, n: float, events: float) -> str:
    if n == 1:
        return f"the one row with {phrase} {'has' if events else 'lacks'} the event"
    if events:
        return f"all {pluralize(n, 'row')} with {phrase} have the event"
    return f"none of the {pluralize(n, 'row')} with {phrase} has the event"


def aliasing_sentence(design: Design, aliases: Aliases) -> str:
    reasons = []
    for column, vector in zip(
        aliases.columns[: _MAX_SHOWN + 1], aliases.null_vectors, strict=False
    ):
        repeated = [design.names[at] for at in np.flatnonzero(vector) if at != column]
        if not repeated:
            reason = "is 0 or false in every row"
        elif repeated == [INTERCEPT]:
            reason = f"is the same in every row, so it repeats the {INTERCEPT}"
        else:
            reason = f"{'repeats' if len(repeated) == 1 else 'follows from'} {join_words(repeated)}"
        reasons.append(f"{design.names[column]} {reason}")
    more = len(aliases.columns) - len(reasons)
    if more:
        reasons.append(f"and {more:,} more, listed in `aliased`")
    return f"Aliased: {'; '.join(reasons)}."
