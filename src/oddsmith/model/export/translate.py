"""A formula's nodes as expressions that give what `formula.evaluate` gives.

Where that raises an error, as for the logarithm of 0, the expression is null.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import isfinite
from unicodedata import normalize

from oddsmith.core.batch import BOOLEAN_WORDS, SECONDS_PER_DAY, Kind
from oddsmith.formula import functions
from oddsmith.formula.levels import level_key, literal_days, literal_label, normalize_numeric_label
from oddsmith.formula.ordered_scales import ordinal_threshold
from oddsmith.formula.tree import (
    COMPARISONS,
    Boolean,
    Call,
    Membership,
    Name,
    Node,
    Number,
    OperatorChain,
    Text,
    Unary,
    columns_in,
    strip_parentheses,
    unwrapped,
)
from oddsmith.formula.type_check import kind_of
from oddsmith.io.conversion import missing_codes
from oddsmith.io.text.notation import Notation
from oddsmith.model.export import casts
from oddsmith.model.export.arithmetic import NumericOperand, arithmetic, function_of
from oddsmith.model.export.expression import (
    CaseWhen,
    ColumnRef,
    Expression,
    InList,
    apply,
    combine,
    lookup_expression,
    multiply,
    when,
)
from oddsmith.model.model import FittedModel


class ExpressionCompiler:
    """Translates the nodes of one model's formula."""

    def __init__(self, model: FittedModel) -> None:
        self._plan, self._missing_rules = model.design.plan, model.missing_rules
        self._decomposed = casts.decomposed_labels(model.design.factors)
        self.value = cache(self._value)

    def kind(self, node: Node) -> Kind:
        return kind_of(node, self._plan.kinds)

    def number(self, node: Node) -> Expression:
        value = self.value(node)
        return apply("indicator", value) if self.kind(node) is Kind.BOOLEAN else value

    def by_level(
        self,
        node: Node,
        table: Mapping[str, Expression],
        otherwise: Expression = None,
        missing: Expression = None,
        exact: bool = False,
    ) -> Expression:
        """The entry of the node's level, in a table whose keys are each a `level_key`.

        Unless `exact`, the text `2.0` is the level 2.
        """
        node = unwrapped(node, "C")
        if self.kind(node) is not Kind.TEXT:
            return self._by_value(node, table, otherwise, missing)
        if isinstance(node, Call) and node.function == "bins":
            labels = [table.get(level_key(x), otherwise) for x in functions.bin_labels(node)]
            return self._binned(node, labels, missing)
        if isinstance(node, Call) and node.function == "groups":
            groups, other = functions.group_labels(node)
            members = {key: table.get(level_key(name), otherwise) for key, name in groups.items()}
            if functions.keeps_missing(node):
                missing = table.get(level_key(functions.missing_label(node)), otherwise)
            if other is None:
                members = {**table, **members}
            else:
                otherwise = table.get(level_key(other), otherwise)
            return self.by_level(node.arguments[0], members, otherwise, missing, other is not None)
        if isinstance(node, Call):
            inner = node.arguments[0]
            text = casts.lowered(self.value(inner), table)
            # Python alone writes a sigma at the end of a word in its final form.
            table = {key.replace("ς", "σ"): entry for key, entry in table.items()} | dict(table)
        else:
            inner, text = node, self.value(node)
        key = casts.key_among(text, self._stored(inner), table, exact)
        return lookup_expression(
            key, casts.with_spellings(table, self._decomposed), otherwise, missing
        )

    def _value(self, node: Node) -> Expression:
        """A number, a boolean or a text. A date is its days since 1970."""
        match node := unwrapped(node):
            case Name(name):
                return self._column(name)
            case Number(number, _):
                return float(number)
            case Boolean(flag):
                return flag
            case Text():
                return literal_days(node)
            case Call():
                return self._call(node)
            case Unary("not", operand):
                return apply("not", self.value(operand))
            case Unary(_, operand):
                return apply("negative", self.number(operand))
            case Membership(operand, items, negated):
                found = self._among(operand, items)
                return apply("not", found) if negated else found
            case OperatorChain(_, operators) if operators[0] in COMPARISONS:
                return combine("and", (self._compare(*link) for link in node.links()))
            case OperatorChain(operands, ("and" | "or" as word, *_)):
                return combine(word, map(self.value, operands))
            case OperatorChain(operands, operators):
                return arithmetic([self.number(each) for each in operands], operators)
        raise AssertionError(f"The tree was not checked: {node}")

    def _column(self, name: str) -> Expression:
        cell, field = ColumnRef(name), self._plan.fields.get(name)
        match self._plan.kinds[name]:
            case Kind.NUMBER:
                return self.without_codes(name, apply("number", cell))
            case Kind.BOOLEAN:
                return casts.boolean_of(cell)
            case Kind.DATE:
                days = apply("days", apply("timestamp", cell))
                if not (codes := self._codes(name)):
                    return days
                seconds = apply("round", multiply(days, SECONDS_PER_DAY))
                return when(apply("not", InList(seconds, [*codes])), days)
        maybe_float = field is None or field.kind is not Kind.TEXT
        has_na = name in self._missing_rules and self._missing_rules[name].has_na
        text = casts.text_of(cell, maybe_float=maybe_float, has_na=has_na)
        if field is None or not field.missing:
            return text
        spelt = {normalize(form, code) for code in field.missing for form in ("NFC", "NFD")}
        spelt |= {
            f"{code}.0" for code in field.missing if normalize_numeric_label(f"{code}.0") == code
        }
        return when(apply("not", InList(text, sorted(spelt | field.missing))), text)

    def without_codes(self, name: str, number: Expression) -> Expression:
        """A column's number, or null if it is one that stood for no value in the fit."""
        if not (codes := self._codes(name)):
            return number
        return when(apply("not", NumericOperand(number, ColumnRef(name)).among(codes)), number)

    def _codes(self, name: str) -> list[float]:
        field = self._plan.fields.get(name)
        codes = missing_codes(Notation(field.missing), self._plan.kinds[name]) if field else ()
        return list(filter(isfinite, codes))  # No infinity is scored in any case.

    def _call(self, call: Call) -> Expression:
        argument = call.arguments[0]
        match call.function:
            case "missing":
                return apply("is null", self.value(argument))
            case "days":
                return self.value(argument)
            case "year":
                year = apply("year", apply("timestamp", self._stored(argument)))
                if not any(map(self._codes, columns_in(argument))):
                    return year
                return when(apply("not", apply("is null", self.value(argument))), year)
            case "lower":
                return casts.lowered(self.value(argument), None)
            case "C":
                return self._label(argument)
            case "bins":
                return self._binned(call, functions.bin_labels(call), None)
            case "groups":
                names = {level_key(name): name for name in functions.group_labels(call)[0].values()}
                names[functions.MISSING_LEVEL] = functions.MISSING_LEVEL
                return self.by_level(call, names, self._label(argument))
        return function_of(call.function, self.number(argument))

    def _label(self, node: Node) -> Expression:
        value = self.value(node)
        if self.kind(node) is Kind.BOOLEAN:
            return lookup_expression(apply("indicator", value), {1.0: "true", 0.0: "false"})
        if self.kind(node) is Kind.TEXT:
            return value
        whole = apply("==", value, apply("round", value))
        return when(whole, apply("text", apply("integer", value)), apply("text", value))

    def _compare(self, left: Node, operator: str, right: Node) -> Expression:
        if on_scale := ordinal_threshold(left, operator, right):
            return self.by_level(*on_scale)
        left, right = strip_parentheses(left), strip_parentheses(right)
        for subject, literal in ((left, right), (right, left)):
            if not isinstance(literal, Number | Text | Boolean) or isinstance(subject, Text):
                continue
            if self.kind(subject) is Kind.TEXT:
                found = self._among(subject, [literal])
                return found if operator == "==" else apply("not", found)
            sides = self._operand(subject).aligned_with(_literal(literal))
            return apply(operator, *(sides if subject is left else sides[::-1]))
        if self.kind(left) is Kind.TEXT:
            return apply(operator, casts.key_of(self.value(left)), casts.key_of(self.value(right)))
        return self._operand(left).compared(operator, self._operand(right))

    def _among(self, operand: Node, items: Sequence[Node]) -> Expression:
        if self.kind(operand) is Kind.TEXT:
            keys = [level_key(literal_label(item)) for item in items]
            quoted = not all(isinstance(item, Number) for item in items)
            found = self.by_level(operand, dict.fromkeys(keys, True), False, exact=quoted)
            cased = [key.lower() for key in keys if key.lower() != key.upper()]
            if (
                not isinstance(strip_parentheses(operand), Name)
                or set(cased) <= BOOLEAN_WORDS.keys()
            ):
                return found
            # Null for `White` where the formula has 'white', since it may be meant either way.
            near = InList(casts.lowered(self.value(operand), cased), list(dict.fromkeys(cased)))
            return CaseWhen([(found, True), (apply("not", near), False)])
        return self._operand(operand).among(map(_literal, items))

    def _by_value(
        self,
        node: Node,
        table: Mapping[str, Expression],
        otherwise: Expression,
        missing: Expression,
    ) -> Expression:
        """`by_level` for a number, a boolean or a date, whose values are its levels."""
        kind, entries = self.kind(node), {}
        for label, entry in table.items():
            with suppress(ValueError):
                entries[casts.value_of(label, kind)] = entry
        if kind is Kind.DATE:
            seconds = apply("round", multiply(self.value(node), SECONDS_PER_DAY))
            return lookup_expression(seconds, dict(entries.items()), otherwise, missing)
        return self._operand(node).search(
            entries, lambda number, keyed: lookup_expression(number, keyed, otherwise, missing)
        )

    def _binned(self, call: Call, results: Sequence[Expression], missing: Expression) -> Expression:
        """`results` has one for each of the `bin_labels`."""
        node, edges = call.arguments[0], functions.bin_edges(call)
        special = zip(functions.special_codes(call), results[len(edges) + 1 :], strict=False)
        if_missing = results[-1] if functions.keeps_missing(call) else missing
        branches = [(apply("is null", self.number(node)), if_missing)]
        for operator, bounds in (("==", special), ("<", zip(edges, results, strict=False))):
            branches += [
                (apply(operator, *self._operand(node).aligned_with(bound.value)), result)
                for bound, result in bounds
            ]
        return CaseWhen(branches, results[len(edges)])

    def _operand(self, node: Node) -> NumericOperand:
        stored = self._stored(node) if self.kind(node) is Kind.NUMBER else None
        return NumericOperand(self.number(node), stored)

    def _stored(self, node: Node) -> ColumnRef | None:
        """The cell, if the node is just a column."""
        return ColumnRef(column.name) if isinstance(column := unwrapped(node), Name) else None


def _literal(node: Node) -> float:
    assert isinstance(node, Number | Text | Boolean)
    return literal_days(node) if isinstance(node, Text) else node.value
