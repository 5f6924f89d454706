"""The levels of a category or of a many-level outcome: their order, and the reference."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words, pluralize
from oddsmith.design.design import Factor, Role, factor_name
from oddsmith.design.model_frame import check_outcome_level_count
from oddsmith.design.outcome import NominalOutcome, OrdinalOutcome, as_label
from oddsmith.design.plan import Plan, all_numbers
from oddsmith.formula.functions import MISSING_LEVEL, bin_labels, group_labels
from oddsmith.formula.levels import case_mismatch_error, level_key
from oddsmith.formula.tree import (
    Call,
    Name,
    Node,
    columns_in,
    is_call,
    quoted_name,
    strip_parentheses,
)
from oddsmith.io.text.parse_errors import option_hint

_MIN_IDENTIFIERS = 15  # Fewer distinct values may be a category, however few the rows.

_Counts = Mapping[str, tuple[float, float]]


def reference_names(node: Node) -> list[str]:
    """The names by which `reference=` may mean a category."""
    return [factor_name(node), *(columns_in(node) if is_call(node, "lower") else ())]


def learn_category(
    node: Node, plan: Plan, counts: _Counts, reference: Mapping[str, object], resample: bool
) -> Factor:
    """A predictor's levels, from each label's observations and events."""
    factor = _category(node, plan, counts)
    if isinstance(node, Name) and not resample:
        _check_not_identifier(node.name, factor.levels, sum(factor.n))
        _check_spellings(node.name, factor.levels)
    return _with_reference(factor, reference, resample)


def learn_response(
    outcome: NominalOutcome,
    plan: Plan,
    counts: Mapping[str, float],
    reference: Mapping[str, object],
    resample: bool,
) -> Factor:
    """The levels of a many-level outcome, in order."""
    node, ordinal = outcome.node, isinstance(outcome, OrdinalOutcome)
    factor = replace(_category(node, plan, {x: (n, 0) for x, n in counts.items()}), events=())
    check_outcome_level_count(outcome, factor.n_levels)
    if isinstance(node, Name) and not resample:
        _check_spellings(node.name, factor.levels)
    if ordinal and reference.keys() & reference_names(node):
        raise OddsmithError(
            f"reference= names the outcome {factor.name!r}, but an ordinal outcome has no "
            "reference level. Give its levels from lowest to highest with order=."
        )
    if not ordinal and not resample and _looks_like_identifier(factor.levels, sum(factor.n)):
        raise OddsmithError(
            f"The outcome {factor.name!r} has {factor.n_levels} different values in "
            f"{pluralize(sum(factor.n), 'row')}, too many to give each its own coefficients. "
            "Group them, or use family='ordinal' if they have an order."
        )
    if outcome.order is not None:
        factor = _reordered(factor, outcome.order, resample)
    elif ordinal and factor.n_levels > 1:
        _check_ordered(factor, plan)
    return _with_reference(factor, reference, resample)


def _reordered(factor: Factor, order: tuple[str, ...], resample: bool) -> Factor:
    positions = factor.level_indices(order).tolist()
    omitted = [level for at, level in enumerate(factor.levels) if at not in positions]
    for label, at in zip(order, positions, strict=True):
        if at < 0 and not resample:
            advice = did_you_mean(label, factor.levels, "level") if omitted else "Leave it out."
            raise OddsmithError(
                f"order= has {label!r}, but the outcome {factor.name!r} has no such level in the "
                f"rows used. {advice}"
            )
        if at >= 0 and positions.count(at) > 1:
            raise OddsmithError(f"order= has {label!r} more than once. List each level once.")
    if omitted:
        raise OddsmithError(
            f"order= leaves out {join_words(map(repr, omitted))}, which the outcome "
            f"{factor.name!r} has. List every level; or to drop those rows, make the level "
            f"missing with {option_hint('missing', omitted[0])}."
        )
    kept = [at for at in positions if at >= 0]
    return replace(
        factor, levels=tuple(factor.levels[at] for at in kept), n=tuple(factor.n[at] for at in kept)
    )


def _check_ordered(factor: Factor, plan: Plan) -> None:
    """Refuse levels that only the alphabet, or the listing of an unordered category, has sorted."""
    node, levels = factor.node, factor.levels
    while isinstance(node, Call) and node.function == "C":
        node = strip_parentheses(node.arguments[0])
    scale = plan.fields[node.name].scale if isinstance(node, Name) else {}
    if scale and plan.kinds[columns_in(node)[0]] is Kind.TEXT:
        if outside := [level for level in levels if level not in scale]:
            raise OddsmithError(
                f"The outcome {factor.name!r} has {join_words(map(repr, outside))}, with no place "
                f"on its scale. To drop those rows, give {option_hint('missing', outside[0])}. "
                "To keep them, list every level with order=."
            )
        return
    numeric = all_numbers(levels) and list(levels) == sorted(levels, key=float)
    if not (numeric or is_call(node, "bins") or list(map(level_key, levels)) == ["no", "yes"]):
        raise OddsmithError(
            f"The levels of the outcome {factor.name!r} have no known order: "
            f"{join_words(map(repr, levels), 12)}. List them from lowest to highest with "
            "order=[...], or use family='multinomial'."
        )


def _category(node: Node, plan: Plan, counts: _Counts) -> Factor:
    spellings: dict[str, list[str]] = {}
    for label in _sorted_levels(node, plan, list(counts)):
        spellings.setdefault(level_key(label), []).append(label)
    groups = list(spellings.values())
    n, events = (tuple(sum(counts[x][at] for x in group) for group in groups) for at in (0, 1))
    # Of yes, Yes and YES, the lower-case spelling sorts last.
    return Factor(node, Role.CATEGORY, tuple(max(group) for group in groups), n=n, events=events)


def _with_reference(factor: Factor, reference: Mapping[str, object], resample: bool) -> Factor:
    for name in reference.keys() & reference_names(factor.node):
        label = as_label(reference[name])
        if (at := int(factor.level_indices([label])[0])) >= 0:
            return replace(factor, reference=at)
        if not resample:
            raise OddsmithError(
                f"reference=: {name!r} has no level {label!r} in the rows used. "
                f"{did_you_mean(label, factor.levels, 'level')}"
            )
    return factor


def _sorted_levels(node: Node, plan: Plan, labels: list[str]) -> list[str]:
    """By declared order, else by number, else by code point."""
    declared = {label: at for at, label in reversed(list(enumerate(_declared_order(node, plan))))}
    if all(label in declared for label in labels):
        return sorted(labels, key=declared.__getitem__)
    if all_numbers(labels):
        return sorted(labels, key=lambda label: (float(label), label))
    if {level_key(label) for label in labels} <= {"yes", "no"}:
        return sorted(labels, key=level_key)
    return sorted(labels)


def _declared_order(node: Node, plan: Plan) -> tuple[str, ...]:
    if isinstance(node, Name):
        return plan.fields[node.name].order or ()
    if not isinstance(node, Call):
        return ()
    if node.function == "bins":
        return bin_labels(node)
    if node.function == "groups":
        return (*group_labels(node)[0].values(), MISSING_LEVEL)
    inner = _declared_order(strip_parentheses(node.arguments[0]), plan)
    return tuple(label.lower() for label in inner) if node.function == "lower" else inner


def _looks_like_identifier(levels: tuple[str, ...], n: float) -> bool:
    return len(levels) >= _MIN_IDENTIFIERS and len(levels) > n / 2


def _check_not_identifier(name: str, levels: tuple[str, ...], n: float) -> None:
    if _looks_like_identifier(levels, n):
        raise OddsmithError(
            f"Column {name!r} has {len(levels):,} different values in {pluralize(n, 'row')}, "
            f"such as {levels[0]!r}, so it looks like an identifier. Leave it out (with '.', write "
            f". - {quoted_name(name)}), or write C({quoted_name(name)}) if it is a category."
        )


def _check_spellings(name: str, levels: tuple[str, ...]) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        spaced = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
        plain = "".join(filter(str.isprintable, spaced)).rstrip(".")
        if (other := seen.setdefault(plain, level)) == level:
            continue
        if other.casefold() == level.casefold():
            raise case_mismatch_error(name, quoted_name(name), (other, level))
        raise OddsmithError(
            f"Column {name!r}: {other!r} and {level!r} differ only in how they were typed. "
            f"Correct one of them, or write C({quoted_name(name)}) if they are two levels."
        )
