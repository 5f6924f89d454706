"""What to read from the data, settled from the formula and the columns' kinds alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.design.outcome import Outcome, as_label
from oddsmith.design.special import SpecialColumns
from oddsmith.design.survey import SurveyDesign
from oddsmith.formula.ordered_scales import with_scales
from oddsmith.formula.parser import Formula
from oddsmith.formula.terms import Terms, expand_terms
from oddsmith.formula.tree import (
    Name,
    Node,
    Number,
    OperatorChain,
    OrdinalScale,
    Parenthesized,
    Text,
    columns_in,
    is_condition,
    quoted_name,
    strip_parentheses,
    unparse,
)
from oddsmith.formula.type_check import ColumnUse, column_uses, factor_kind
from oddsmith.io.source import ColumnInfo, Source

NO_OUTCOME = Number(1, "1")  # The left side of `~ age + sex`: every row is in one group.


@dataclass(frozen=True)
class Plan:
    """`outcome` is None for a model from known odds. `kinds` covers every column that is read."""

    outcome: Outcome | None
    terms: Terms
    kinds: Mapping[str, Kind]
    special: SpecialColumns = field(default_factory=SpecialColumns)
    fields: Mapping[str, ColumnInfo] = field(default_factory=dict)
    family: str = "binary"
    small_sample: bool = True  # Whether cluster errors are corrected for few clusters.
    survey: SurveyDesign | None = None  # Known once the rows have been read.

    @lazy
    def predictors(self) -> dict[str, Kind]:
        """The columns that a prediction needs."""
        names = [name for factor in self.terms.factors for name in columns_in(factor)]
        offset = [] if self.special.offset is None else [self.special.offset]
        return {name: self.kinds[name] for name in names + offset}

    @property
    def numeric_levels(self) -> list[str]:
        """The columns that are read as numbers but serve only as levels, as x does in C(x)."""
        numeric = (name for name, kind in self.kinds.items() if kind is Kind.NUMBER)
        return [name for name in numeric if name not in self._used_as_values]

    def reading_as_text(self, name: str) -> "Plan | None":
        """The same plan with a column read as text, if nothing asks more of it than its levels."""
        if self.kinds.get(name, Kind.TEXT) is Kind.TEXT or name in self._used_as_values:
            return None
        return replace(self, kinds={**self.kinds, name: Kind.TEXT})

    @lazy
    def _used_as_values(self) -> set[str]:
        nodes = self.terms.factors + ((self.outcome.node,) if self.outcome else ())
        asked = {
            column.name
            for node in nodes
            for column, use in column_uses(node)
            if use is not ColumnUse.ANY
        }
        return asked | self.special.numeric


def make_plan(
    formula: Formula,
    source: Source,
    options: SpecialColumns,
    event: object = None,
    order: object = None,
    outcome_type: type[Outcome] = Outcome,
) -> Plan:
    """Resolve the formula's names against the source, and settle the kind to read each as."""
    found = {name: _option_field(source, option, name) for option, name in options.given.items()}
    mentions = list(column_uses(formula.outcome))
    _look_up(mentions, source, found)
    taken = {source.resolve_name(name) for name in found}
    terms = expand_terms(
        formula.right, lambda: (name for name in source.names if name not in taken)
    )
    terms = _one_spelling(terms, formula, source)
    mentions += [mention for factor in terms.factors for mention in column_uses(factor)]
    _look_up(mentions, source, found)

    kinds, scales = _kinds_and_scales(mentions, found, options.numeric)
    terms = replace(terms, factors=tuple(with_scales(each, scales) for each in terms.factors))
    for factor in terms.factors:
        _check_kinds(factor, kinds, found)
    labelled = {x: found[x] for x in found if kinds[x] is Kind.TEXT and found[x].value_labels}
    left = strip_parentheses(with_scales(_with_labels(formula.outcome, labelled), scales))
    if isinstance(left, Name) and left.name in labelled:
        event = _label_of(event, labelled[left.name]) or event
    kind = Kind.NUMBER if formula.outcome is NO_OUTCOME else factor_kind(left, kinds)
    outcome = outcome_type.resolve(left, kind, options, event, order)
    if formula.outcome in terms.factors:
        raise terms.factors[terms.factors.index(formula.outcome)].span.error(
            "This is the outcome, so it cannot be a term too. Take it out of the right side."
        )
    if not terms.terms and not terms.intercept:
        raise formula.right.span.error("No term is left, and no intercept. Add a term.")
    return Plan(outcome, terms, kinds, options, found)


def _with_labels(node: Node, labelled: Mapping[str, ColumnInfo]) -> Node:
    """`died == 'Dead'` for `died == 1`, where a Stata or SPSS file labels that code."""
    match node:
        case Parenthesized(inner):
            return replace(node, inner=_with_labels(inner, labelled))
        case OperatorChain((Name(name) as column, Number() as code), ("==" | "!=",)):
            if name in labelled and (label := _label_of(code.value, labelled[name])):
                return replace(node, operands=(column, Text(label, span=code.span)))
        case OperatorChain(operands):
            return replace(node, operands=tuple(_with_labels(x, labelled) for x in operands))
    return node


def _label_of(code: object, column: ColumnInfo) -> str | None:
    """None if the code is itself spelt like a label, which it then means."""
    if as_label(code) in (label for _, label in column.value_labels):
        return None
    return next((x for at, x in column.value_labels if as_label(at) == as_label(code)), None)


def expression_plan(node: Node, source: Source) -> Plan:
    """A plan with no outcome, whose one factor is this expression."""
    mentions, found = list(column_uses(node)), dict[str, ColumnInfo]()
    _look_up(mentions, source, found)
    kinds, scales = _kinds_and_scales(mentions, found, ())
    factor = strip_parentheses(with_scales(node, scales))
    _check_kinds(factor, kinds, found)
    return Plan(None, Terms((factor,), ((0,),), intercept=False), kinds, fields=found)


def _kinds_and_scales(
    mentions: Iterable[tuple[Name, ColumnUse]],
    found: Mapping[str, ColumnInfo],
    numeric: Iterable[str],
) -> tuple[dict[str, Kind], dict[str, OrdinalScale]]:
    asked: dict[str, set[ColumnUse]] = {}
    for column, use in mentions:
        asked.setdefault(column.name, set()).add(use)
    kinds = {name: _kind_to_read(each, asked.get(name, set())) for name, each in found.items()}
    kinds |= dict.fromkeys(numeric, Kind.NUMBER)
    return kinds, {x: scale for x in found if kinds[x] is Kind.TEXT and (scale := found[x].scale)}


def _check_kinds(factor: Node, kinds: Mapping[str, Kind], found: Mapping[str, ColumnInfo]) -> None:
    try:
        factor_kind(factor, kinds)
    except OddsmithError:
        # An empty column is read as numbers, so the type error would mislead.
        empty = [name for name in columns_in(factor) if found[name].empty]
        if not empty:
            raise
        raise factor.span.error(
            f"Column {empty[0]!r} has no values. Check the data, or leave the term out."
        ) from None


def _option_field(source: Source, option: str, name: object) -> ColumnInfo:
    if not isinstance(name, str):
        raise OddsmithError(
            f"{option}= takes the name of a column, not a {type(name).__name__}. "
            "Put the values in the table and give their column's name."
        )
    try:
        source.resolve_name(name)
    except OddsmithError as error:
        raise OddsmithError(f"{option}={name!r}: {error}") from None
    return source.field(name)


def _look_up(
    mentions: Iterable[tuple[Name, ColumnUse]], source: Source, found: dict[str, ColumnInfo]
) -> None:
    for column, _ in mentions:
        if column.name not in found:
            _locate(column, source)
            found[column.name] = source.field(column.name)


def _locate(column: Name, source: Source) -> str:
    try:
        return source.resolve_name(column.name)
    except OddsmithError as error:
        typed = column.span.text[column.span.start :]
        whole = [each for each in source.names if typed.startswith(each) and each != column.name]
        advice = f" Write {quoted_name(max(whole, key=len))} with its backticks." if whole else ""
        raise column.span.error(f"{error}{advice}") from None


def _one_spelling(terms: Terms, formula: Formula, source: Source) -> Terms:
    """Make `. - id` take away a column headed `ID`, as `id` would find it anywhere else."""
    removed = {column for node in terms.removed for column, _ in column_uses(node)}
    respelt = {_locate(column, source) for column in removed} - {each.name for each in removed}
    if not respelt & {factor.name for factor in terms.factors if isinstance(factor, Name)}:
        return terms
    kept = [each.name for each in terms.factors if isinstance(each, Name)]
    return expand_terms(
        formula.right,
        lambda: (name for name in source.names if name not in respelt and name in kept),
    )


def _kind_to_read(column: ColumnInfo, asked: set[ColumnUse]) -> Kind:
    asked = asked - {ColumnUse.ANY}
    if column.codes and not asked:
        return Kind.TEXT
    if asked == {ColumnUse.TEXT} and column.kind in (Kind.NUMBER, Kind.BOOLEAN):
        return Kind.TEXT
    if asked == {ColumnUse.NUMBER} and column.order and all_numbers(column.order):
        return Kind.NUMBER
    return column.kind


def all_numbers(labels: Iterable[str]) -> bool:
    try:
        return all(float(label) == float(label) for label in labels)
    except ValueError:
        return False


def term_text(factor: Node) -> str:
    """A factor as the right side of a formula must spell it."""
    text = unparse(factor, backticks=True)
    return f"({text})" if is_condition(factor) else text
