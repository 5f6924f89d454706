"""A formula's nodes as expressions that give what `formula.evaluate` gives.

Where that raises an error, as for the logarithm of 0, the expression is null.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from oddsmith.batch import TRUTH_WORDS, Kind, number_label
from oddsmith.design.plan import Plan
from oddsmith.formula import functions
from oddsmith.formula.kinds import kind_of, literal_days
from oddsmith.formula.levels import level_key, literal_label
from oddsmith.formula.tree import (
    COMPARISONS,
    Call,
    Chain,
    Member,
    Name,
    Node,
    Number,
    Text,
    Truth,
    Unary,
    bare,
)
from oddsmith.model.export import cells
from oddsmith.model.export.maths import arithmetic, function_of
from oddsmith.model.export.tree import (
    Among,
    Cell,
    Choice,
    Constant,
    Expression,
    apply,
    joined,
    looked_up,
    times,
    when,
)
from oddsmith.sources.text import EXACT

_DAY = 86_400.0


class Values:
    """Lowers the nodes of one plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.value = cache(self._value)

    def kind(self, node: Node) -> Kind:
        return kind_of(node, self._plan.kinds)

    def number(self, node: Node) -> Expression:
        value = self.value(node)
        return apply("one if", value) if self.kind(node) is Kind.FLAG else value

    def by_level(
        self,
        node: Node,
        table: Mapping[str, Expression],
        otherwise: Expression = None,
        missing: Expression = None,
    ) -> Expression:
        """The entry of the node's level, in a table whose keys are each a `level_key`."""
        node = _plain(node, "C")
        if self.kind(node) is not Kind.TEXT:
            return self._by_value(node, table, otherwise, missing)
        if isinstance(node, Call) and node.function == "bins":
            labels = [table.get(label, otherwise) for label in functions.bin_labels(node)]
            return self._binned(node, labels, missing)
        if isinstance(node, Call) and node.function == "groups":
            groups, other = functions.group_labels(node)
            members = {key: table.get(level_key(name), otherwise) for key, name in groups.items()}
            if functions.keeps_missing(node):
                missing = table.get(functions.MISSING_LEVEL, otherwise)
            if other is None:
                members = {**table, **members}
            else:
                otherwise = table.get(level_key(other), otherwise)
            return self.by_level(node.arguments[0], members, otherwise, missing)
        spelt = dict(table)
        if isinstance(node, Call):
            text = cells.lowered(self.value(node.arguments[0]), table)
            # Python alone writes a sigma at the end of a word in its final form.
            spelt = {key.replace("ς", "σ"): entry for key, entry in table.items()} | spelt
        else:
            text = self.value(node)
        keyed = cells.key_of(text) if TRUTH_WORDS.keys() & table.keys() else text
        return looked_up(keyed, cells.with_spellings(spelt), otherwise, missing)

    def _value(self, node: Node) -> Expression:
        """A number, a truth or a text. A date is its days since 1970."""
        match node := _plain(node):
            case Name(name):
                return self._column(name)
            case Number(number, _):
                return float(number)
            case Truth(truth):
                return truth
            case Text():
                return literal_days(node)
            case Call():
                return self._call(node)
            case Unary("not", operand):
                return apply("not", self.value(operand))
            case Unary(_, operand):
                return apply("negative", self.number(operand))
            case Member(operand, items, negated):
                found = self._among(operand, items)
                return apply("not", found) if negated else found
            case Chain(_, operators) if operators[0] in COMPARISONS:
                return joined("and", (self._compare(*link) for link in node.links()))
            case Chain(operands, ("and" | "or" as word, *_)):
                return joined(word, map(self.value, operands))
            case Chain(operands, operators):
                return arithmetic([self.number(each) for each in operands], operators)
        raise AssertionError(f"The tree was not checked: {node}")

    def _column(self, name: str) -> Expression:
        cell, field = Cell(name), self._plan.fields.get(name)
        match self._plan.kinds[name]:
            case Kind.NUMBER:
                return apply("number", cell)
            case Kind.FLAG:
                return cells.truth_of(cell)
            case Kind.DATE:
                return apply("days", apply("moment", cell))
        return cells.text_of(cell, maybe_float=field is None or field.kind is not Kind.TEXT)

    def _call(self, call: Call) -> Expression:
        argument = call.arguments[0]
        match call.function:
            case "missing":
                return apply("is null", self.value(argument))
            case "days":
                return self.value(argument)
            case "year":
                return apply("year", apply("moment", _cell(argument)))
            case "lower":
                return cells.lowered(self.value(argument), None)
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
        if self.kind(node) is Kind.FLAG:
            return looked_up(apply("one if", value), {1.0: "true", 0.0: "false"})
        if self.kind(node) is Kind.TEXT:
            return value
        whole = apply("==", value, apply("round", value))
        return when(whole, apply("text", apply("integer", value)), apply("text", value))

    def _compare(self, left: Node, operator: str, right: Node) -> Expression:
        left, right = bare(left), bare(right)
        for subject, literal in ((left, right), (right, left)):
            if not isinstance(literal, Number | Text | Truth) or isinstance(subject, Text):
                continue
            if self.kind(subject) is Kind.TEXT:
                found = self._among(subject, [literal])
                return found if operator == "==" else apply("not", found)
            sides = self._beside(subject, _literal(literal))
            return apply(operator, *(sides if subject is left else sides[::-1]))
        if self.kind(left) is Kind.TEXT:
            return apply(operator, cells.key_of(self.value(left)), cells.key_of(self.value(right)))
        sides = self.number(left), self.number(right)
        singles = [test for side in (left, right) if (test := self._is_single(side))]
        exact = apply(operator, *sides)
        narrow = apply(operator, *(apply("single", side) for side in sides))
        return when(joined("or", singles), narrow, exact) if singles else exact

    def _beside(self, node: Node, limit: float) -> tuple[Expression, Expression]:
        """A node's number, and a constant at the precision at which the node is stored."""
        if self._needs_digits(node, [limit]):
            return apply("digits", _cell(node)), int(limit)
        single, exact = self._is_single(node), float(limit)
        if single is None or _narrowed(exact) == exact:
            return self.number(node), exact
        return self.number(node), when(single, _narrowed(exact), exact)

    def _among(self, operand: Node, items: Sequence[Node]) -> Expression:
        if self.kind(operand) is Kind.TEXT:
            keys = [level_key(literal_label(item)) for item in items]
            return self.by_level(operand, dict.fromkeys(keys, True), False)
        wanted = dict.fromkeys(map(_literal, items), True)
        return self._by_number(operand, wanted, lambda number, table: Among(number, list(table)))

    def _by_value(
        self,
        node: Node,
        table: Mapping[str, Expression],
        otherwise: Expression,
        missing: Expression,
    ) -> Expression:
        """`by_level` for a number, a truth or a date, whose values are its levels."""
        kind, entries = self.kind(node), {}
        for label, entry in table.items():
            with suppress(ValueError):
                entries[_labelled(label, kind)] = entry
        if kind is Kind.DATE:
            seconds = apply("round", times(self.value(node), _DAY))
            return looked_up(seconds, dict(entries.items()), otherwise, missing)
        return self._by_number(
            node, entries, lambda number, keyed: looked_up(number, keyed, otherwise, missing)
        )

    def _by_number(
        self,
        node: Node,
        table: Mapping[float, Expression],
        search: Callable[[Expression, dict[Constant, Expression]], Expression],
    ) -> Expression:
        if self._needs_digits(node, table):
            whole: dict[Constant, Expression] = {int(key): entry for key, entry in table.items()}
            return search(apply("digits", _cell(node)), whole)
        exact: dict[Constant, Expression] = {float(key): entry for key, entry in table.items()}
        narrow: dict[Constant, Expression] = {_narrowed(key): entry for key, entry in table.items()}
        number, single = self.number(node), self._is_single(node)
        if single is None or narrow == exact:
            return search(number, exact)
        return when(single, search(number, narrow), search(number, exact))

    def _binned(self, call: Call, results: Sequence[Expression], missing: Expression) -> Expression:
        """`results` has one for each of the `bin_labels`."""
        node, edges = call.arguments[0], functions.bin_edges(call)
        special = zip(functions.special_codes(call), results[len(edges) + 1 :], strict=False)
        gaps = results[-1] if functions.keeps_missing(call) else missing
        branches = [(apply("is null", self.number(node)), gaps)]
        for operator, limits in (("==", special), ("<", zip(edges, results, strict=False))):
            branches += [
                (apply(operator, *self._beside(node, limit.value)), result)
                for limit, result in limits
            ]
        return Choice(branches, results[len(edges)])

    def _is_single(self, node: Node) -> Expression:
        """Whether a column of numbers is stored as float32; None for any other node."""
        stored = isinstance(_plain(node), Name) and self.kind(node) is Kind.NUMBER
        return apply("is single", _cell(node)) if stored else None

    def _needs_digits(self, node: Node, numbers: Iterable[float]) -> bool:
        """Whether a column meets whole numbers that floats cannot tell from their neighbours."""
        listed = list(numbers)
        whole = all(isinstance(each, int) for each in listed)
        large = any(abs(each) >= EXACT for each in listed)
        return whole and large and self._is_single(node) is not None


def _plain(node: Node, *also: str) -> Node:
    """A node without the parentheses and the calls that leave its value as it is."""
    while isinstance(node := bare(node), Call) and node.function in ("I", *also):
        node = node.arguments[0]
    return node


def _cell(node: Node) -> Cell:
    column = _plain(node)
    assert isinstance(column, Name)
    return Cell(column.name)


def _literal(node: Node) -> float:
    assert isinstance(node, Number | Text | Truth)
    return literal_days(node) if isinstance(node, Text) else node.value


def _narrowed(number: float) -> float:
    return float(np.float32(number)) if abs(number) < float(np.finfo(np.float32).max) else number


def _labelled(label: str, kind: Kind) -> float:
    """The value that has this label, with a date in seconds. Raises `ValueError` if none has."""
    if kind is Kind.DATE:
        return float(round(literal_days(Text(label)) * _DAY))
    if kind is Kind.FLAG:
        return float(("no", "yes").index(label))
    number = int(label) if label.removeprefix("-").isdecimal() else float(label)
    if not np.isfinite(float(number)) or number_label(number) != label:
        raise ValueError(label)
    return number
