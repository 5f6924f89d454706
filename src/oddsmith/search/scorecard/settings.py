"""What the user asked of a scorecard, checked and matched to its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import isfinite
from numbers import Real
from typing import Any

from oddsmith.core.batch import Kind, date_label, number_label
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.design.design import factor_name
from oddsmith.design.outcome import as_label
from oddsmith.design.plan import Plan
from oddsmith.formula.functions import bin_edges, level_groups, missing_host, special_pools
from oddsmith.formula.levels import level_key, literal_days, literal_label
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.tree import (
    Call,
    Name,
    Node,
    Text,
    is_call,
    quoted_text,
    strip_parentheses,
    unparse,
)
from oddsmith.formula.type_check import kind_of
from oddsmith.io.source import ColumnInfo, normalize_name
from oddsmith.model.points import Scaling
from oddsmith.search.candidates.search_plan import SearchPlan, check_number

WORST = "worst"
MISSING_RULES = (WORST, "nearest")
# Each limit's default, least and greatest value.
_LIMITS = {"min_share": (None, 0, 0.5), "max_bins": (8, 2, 50), "min_iv": (0, 0, 100)}
_TURN = 4.0  # The log-likelihood that a peak or a valley must add to the best monotone bins.
_MONOTONE = {"increasing": 0.0, "decreasing": 0.0}
_SHAPES: dict[object, dict[str, float]] = {
    "auto": _MONOTONE | {"peak": _TURN, "valley": _TURN},
    True: _MONOTONE,
    False: {"any": 0.0},
    **{name: {name: 0.0} for name in _MONOTONE},
    **{name: _MONOTONE | {name: 0.0} for name in ("peak", "valley")},
}


@dataclass(frozen=True)
class ScorecardSettings:
    """As `om.scorecard` takes them."""

    scaling: Scaling = field(default_factory=Scaling)
    monotone: Any = "auto"
    min_share: Any = None
    max_bins: Any = 8
    min_iv: Any = 0
    special: Any = None
    bins: Any = None
    unseen: Any = None
    missing_bin: Any = None
    population_rate: float | None = None
    strict: bool = True  # Whether a named level that no row has is an error.

    def __post_init__(self) -> None:
        check_number("base_score", self.scaling.base_score, -100_000, 100_000)
        check_number("base_odds", self.scaling.base_odds, 1e-6, 1e6)
        check_number("pdo", self.scaling.pdo, 1, 1000)
        for name, (default, low, high) in _LIMITS.items():
            given = getattr(self, name)
            for each in given.values() if isinstance(given, Mapping) else [given]:
                if each is not None or default is not None:
                    check_number(name, each, low, high, whole=name == "max_bins")
        if self.population_rate is not None:
            check_number("population_rate", self.population_rate, 1e-6, 1 - 1e-6)
        for name, rules in (("unseen", (WORST,)), ("missing_bin", MISSING_RULES)):
            given = getattr(self, name)
            if not isinstance(given, Mapping | None) and given not in rules:
                raise OddsmithError(
                    f"{name}= is {join_words(map(repr, rules), last='or')}, or a dict with a "
                    f"column's name for each key; not {given!r}."
                )


@dataclass(frozen=True)
class ColumnBinningSpec:
    """What is asked for one column. With `edges` or `groups`, its bins are not searched for."""

    subject: Node
    shapes: Mapping[str, float]
    special: tuple[float, ...] = ()
    special_levels: tuple[tuple[str, ...], ...] = ()  # A category's, by bin.
    edges: tuple[float, ...] | None = None
    groups: tuple[tuple[str, ...], ...] | None = None
    unseen: str | None = None
    ordered: bool = False  # Whether only neighbouring levels may share a bin.
    min_share: float | None = None
    max_bins: int = 8
    min_iv: float = 0
    pools: tuple[tuple[str | None, tuple[float, ...]], ...] = ()  # Of `special`, with any names.
    missing_bin: float | str | None = None  # One of `MISSING_RULES`, or a value or level to join.
    unseen_worst: bool = False

    @property
    def fixed(self) -> bool:
        return self.edges is not None or self.groups is not None


def bins_term(
    subject: Node, edges: Iterable[float], special: tuple[float, ...], /, **options: str
) -> Call:
    """`options` are as a formula writes them."""
    dated = is_call(subject, "days")
    listed = ", ".join(quoted_text(date_label(x)) if dated else number_label(x) for x in edges)
    codes = ", ".join(map(number_label, special))
    options = {"missing": "True"} | ({"special": f"[{codes}]"} if special else {}) | options
    settings = ", ".join(map("=".join, options.items()))
    term = parse_expression(f"bins({unparse(subject, backticks=True)}, [{listed}], {settings})")
    assert isinstance(term, Call)
    return term


def bins_argument(call: Call) -> list[Any]:
    """The edges or the groups of a term, as `bins=` takes them."""
    if call.function == "bins":
        dated = is_call(call.arguments[0], "days")
        return [date_label(x.value) if dated else x.value for x in bin_edges(call)]
    return [list(map(literal_label, group)) for group in level_groups(call)]


def same_bins(given: object, written_out: list[Any]) -> bool:
    """Whether the user's edges or groups are those that `bins_argument` gave."""

    def plain(bins: object) -> list[list[str]]:
        return sorted(sorted(map(as_label, _listed(each))) for each in _listed(bins))

    return plain(given) == plain(written_out)


def resolve_binning_specs(
    search: SearchPlan, settings: ScorecardSettings
) -> tuple[SearchPlan, dict[Node, ColumnBinningSpec]]:
    """The search with a node to read for each column, and what is asked of each of those."""
    by_name: dict[str, Node] = {}
    for node in search.nodes:  # `. + bins(age, [40])` has age once, as it is written.
        if factor_name(node) not in by_name or isinstance(node, Call):
            by_name[factor_name(node)] = node
    options = ("monotone", "special", "unseen", "missing_bin", *_LIMITS)
    shared = {name: getattr(settings, name) for name in options}
    shared = {name: each for name, each in shared.items() if not isinstance(each, Mapping)}
    asked: dict[str, dict[str, Any]] = {name: {} for name in by_name}
    for option in {*options, "bins"} - shared.keys():
        for name, value in by_column(option, getattr(settings, option), by_name).items():
            asked[name][option] = value
    specs, named = {}, set()
    for name, node in by_name.items():
        read, spec = _column_spec(node, search.plan, asked[name], shared)
        given = shared | asked[name]
        specs[read] = replace(spec, **{x: given[x] for x in _LIMITS if x in given})
        if node in search.named or asked[name]:
            named.add(read)
    return replace(search, nodes=tuple(specs), named=frozenset(named)), specs


def by_column(option: str, given: object, names: Iterable[str]) -> dict[str, Any]:
    """A dict's values under the columns' own spellings."""
    if given is not None and not isinstance(given, Mapping):
        raise OddsmithError(f"{option}= takes a dict with a column's name for each key.")
    known = {normalize_name(name): name for name in names} | {name: name for name in names}
    matched = {}
    for key, value in (given or {}).items():
        if (name := known.get(key) or known.get(normalize_name(str(key)))) is None:
            raise OddsmithError(
                f"{option}= names {key!r}, which is not one of the formula's columns. "
                f"{did_you_mean(str(key), names, 'column')}"
            )
        matched[name] = value
    return matched


def _column_spec(
    node: Node, plan: Plan, own: dict[str, Any], shared: dict[str, Any]
) -> tuple[Node, ColumnBinningSpec]:
    name, subject, stated = factor_name(node), node, dict[str, Any]()
    kinds = plan.kinds
    if isinstance(node, Call) and is_call(node, "bins", "groups", "C"):
        subject = strip_parentheses(node.arguments[0])
        stated = {} if node.function == "C" else {"bins": bins_argument(node)}
        if other := node.argument("other"):
            stated["unseen"] = literal_label(other)
        if written := special_pools(node):
            stated["special"] = [
                {name: [x.value for x in pool]} if name else [x.value for x in pool]
                for name, pool in written
            ]
        if (host := missing_host(node)) is not None:
            stated["missing_bin"] = host
    own = stated | own
    bins = None if own.get("bins") is None else _listed(own["bins"])
    grouped = any(isinstance(each, Iterable) and not isinstance(each, str) for each in bins or ())
    shapes = _shapes((shared | own).get("monotone", "auto"))
    missing_bin, pooled = (shared | own).get("missing_bin"), _pools((shared | own).get("special"))
    if kind_of(subject, kinds) is Kind.NUMBER and not grouped and not is_call(node, "C", "groups"):
        if "unseen" in own:
            raise OddsmithError(
                f"unseen= names {name!r}, which is a number: every number has a bin. Take it out."
            )
        pools = tuple((label, tuple(sorted(_numbers("special", name, x)))) for label, x in pooled)
        special = tuple(sorted(code for _, codes in pools for code in codes))
        if len(set(special)) < len(special):
            raise OddsmithError(f"special= lists a code of {name!r} twice. Put each in one bin.")
        if missing_bin is not None and missing_bin not in MISSING_RULES:
            (missing_bin,) = _positions("missing_bin", subject, [missing_bin])
        plain = all(label is None and len(codes) == 1 for label, codes in pools)
        spec = ColumnBinningSpec(
            subject, shapes, special, pools=() if plain else pools, missing_bin=missing_bin
        )
        if bins is None:
            return subject, spec
        edges = _positions("bins", subject, bins)
        if any(low >= high for low, high in pairwise(edges)):
            raise OddsmithError(f"bins= for {name!r}: each edge must be above the last: {bins}.")
        return bins_term(subject, edges, special), replace(spec, edges=edges)

    stored = plan.fields[subject.name] if isinstance(subject, Name) else ColumnInfo(Kind.TEXT)
    if not stored.order and isinstance(own.get("monotone"), str) and own["monotone"] != "auto":
        raise OddsmithError(
            f"monotone= names {name!r}, whose levels have no order to follow. Take it out, or "
            "make the column an ordered categorical."
        )
    in_order = stored.ordered or (bool(stored.order) and "monotone" in own)
    groups = None if bins is None else tuple(tuple(map(as_label, _listed(x))) for x in bins)
    keys = [level_key(level) for group in groups or () for level in group]
    if groups is not None and (not groups or not all(groups) or len(set(keys)) < len(keys)):
        raise OddsmithError(
            f"bins= for {name!r} lists each level once, in its group: [['a', 'b'], ['c']]."
        )
    if any(label for label, _ in _pools(own.get("special"))):
        raise OddsmithError(
            f"special= names a bin of {name!r}, but a category's bins are named by their levels. "
            "To pool levels, list them together: [['refused', 'unknown']]."
        )
    special_levels = tuple(tuple(map(as_label, x)) for _, x in _pools(own.get("special")))
    unseen = (shared | own).get("unseen")
    unseen = None if unseen is None else as_label(unseen)
    read = (
        subject if node is subject and kind_of(node, kinds) is Kind.TEXT else Call("C", (subject,))
    )
    return read, ColumnBinningSpec(
        subject,
        shapes,
        special_levels=special_levels,
        groups=groups,
        unseen=None if unseen == WORST else unseen,
        ordered=in_order,
        missing_bin=None if missing_bin is None else as_label(missing_bin),
        unseen_worst=unseen == WORST,
    )


def _pools(special: Any) -> list[tuple[str | None, list[Any]]]:
    """Each special bin's name and codes, from a code, a list of them, or a dict of names."""
    pools: list[tuple[str | None, list[Any]]] = []
    for each in [special] if isinstance(special, Mapping) else _listed(special):
        if isinstance(each, Mapping):
            pools += [(str(name).strip(), _listed(codes)) for name, codes in each.items()]
        else:
            pools.append((None, _listed(each)))
    return [each for at, each in enumerate(pools) if each[1] and each not in pools[:at]]


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _positions(option: str, subject: Node, given: list[Any]) -> tuple[float, ...]:
    """Values of a number. For `days(d)` they may be dates."""
    days = is_call(subject, "days")
    values = [x if not days or isinstance(x, Real) else literal_days(Text(str(x))) for x in given]
    return _numbers(option, unparse(subject), values)


def _numbers(option: str, name: str, given: Any) -> tuple[float, ...]:
    try:
        if all(map(isfinite, numbers := tuple(float(each) for each in _listed(given)))):
            return numbers
    except (TypeError, ValueError):
        pass
    raise OddsmithError(
        f"{option}= for the number {name!r} is a list of finite numbers, not {given!r}."
    )


def _shapes(monotone: object) -> dict[str, float]:
    if not isinstance(monotone, str | bool) or monotone not in _SHAPES:
        raise OddsmithError(
            f"monotone is {join_words(map(repr, _SHAPES), last='or')}, "
            "or a dict of those by column; "
            f"not {monotone!r}."
        )
    return _SHAPES[monotone]
