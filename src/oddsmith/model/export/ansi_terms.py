"""A formula's factors and terms in standard SQL, for columns that are typed and clean."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isfinite

from oddsmith.core.batch import BOOLEAN_WORDS, Floats, Kind, date_label, number_label
from oddsmith.core.errors import OddsmithError
from oddsmith.design.design import Factor, Role, Term
from oddsmith.formula import functions
from oddsmith.formula.levels import level_key, literal_days, literal_label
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
    is_call,
    unparse,
    unwrapped,
)
from oddsmith.formula.type_check import kind_of
from oddsmith.io.conversion import missing_codes
from oddsmith.io.text.notation import Notation
from oddsmith.model.export import ansi_text as sql
from oddsmith.model.export.arithmetic import spline_basis
from oddsmith.model.export.dialects import DuckDBDialect
from oddsmith.model.export.expression import ColumnRef
from oddsmith.model.model import FittedModel

_OPERATORS = {"==": "=", "!=": "<>"}
_FUNCTIONS = {"log": "LN", "log10": "LOG10", "exp": "EXP", "sqrt": "SQRT", "abs": "ABS"}


class _Arithmetic(DuckDBDialect):
    """Prints a spline's basis, whose forms are all standard, round SQL that is already written."""

    def cell(self, name: str) -> str:
        return name


class TermWriter:
    def __init__(self, model: FittedModel, quote: bool) -> None:
        self._model, self._plan, self._quote = model, model.design.plan, quote

    def term(self, term: Term, weights: Floats) -> str:
        """The term's columns times their weights."""
        factors = [self._model.design.factors[at] for at in term.factors]
        order = sorted(range(len(factors)), key=lambda at: not self._is_chosen(factors[at]))
        keys = (tuple(parts[at] for at in order) for parts in term.combinations())
        cells = dict(zip(keys, weights[term.columns].tolist(), strict=True))
        return self._product([factors[at] for at in order], cells)

    @staticmethod
    def _is_chosen(factor: Factor) -> bool:
        return factor.role in (Role.CATEGORY, Role.CONDITION)

    def _product(self, factors: Sequence[Factor], cells: Mapping[tuple[int, ...], float]) -> str:
        if not factors:
            return sql.double(cells[()]) if cells.get(()) else "0"
        factor, *others = factors

        def at(part: int) -> str:
            return self._product(others, {x[1:]: w for x, w in cells.items() if x[0] == part})

        if self._is_chosen(factor):
            return self.by_level(factor, [at(level) for level in range(factor.n_levels)])
        if factor.role is not Role.SPLINE or not isinstance(factor.node, Call):
            return f"{at(1)} * {self.number(factor.node)}"
        basis = spline_basis(ColumnRef(self.number(factor.node.arguments[0])), factor.knots)
        pieces = [f"{at(part)} * {_Arithmetic().write(x)}" for part, x in enumerate(basis)]
        return f"({sql.added(pieces)})"

    def by_level(self, factor: Factor, results: Sequence[str]) -> str:
        """One CASE, with a result for each of a category's levels, or for false and true."""
        if factor.role is Role.CONDITION:
            test = self.value(factor.node)
            seen = self._model.seen_levels.get(factor.name)
            unseen = [(f"NOT ({self._is_in(seen.node, seen.levels)})", "NULL")] if seen else []
            return sql.case([*unseen, (_bare(test), results[1]), (f"NOT {test}", results[0])])
        node = unwrapped(factor.node, "C")
        table = dict(zip(map(level_key, factor.levels), results, strict=True))
        if isinstance(node, Call) and node.function == "bins":
            labels = functions.bin_labels(node)
            return self._binned(node, [table.get(level_key(x), "NULL") for x in labels])
        if isinstance(node, Call) and node.function == "groups":
            return self._grouped(node, factor, table)
        pairs = zip(factor.levels, results, strict=True)
        return sql.case([(self._is_in(node, [level]), result) for level, result in pairs])

    def _binned(self, call: Call, results: Sequence[str]) -> str:
        """`results` has one for each of the `bin_labels`."""
        node = unwrapped(call.arguments[0])
        subject = self._compared(node)
        edges = [self._literal(node, each) for each in functions.bin_edges(call)]
        branches = [
            (f"{subject} IS NULL", results[-1] if functions.keeps_missing(call) else "NULL")
        ]
        codes = [each.value for each in functions.special_codes(call)]
        for _, pool in functions.special_pools(call):
            test = sql.among(subject, [self._literal(node, each) for each in pool])
            branches.append((test, results[len(edges) + 1 + codes.index(pool[0].value)]))
        branches += [
            (f"{subject} < {x}", result) for x, result in zip(edges, results, strict=False)
        ]
        return sql.case(branches, results[len(edges)])

    def _grouped(self, call: Call, factor: Factor, table: Mapping[str, str]) -> str:
        node, (groups, other) = call.arguments[0], functions.group_labels(call)
        gaps = functions.missing_label(call)
        if_missing = table.get(level_key(gaps), "NULL") if functions.keeps_missing(call) else "NULL"
        branches = [(f"{self.value(node)} IS NULL", if_missing)]
        for group in functions.level_groups(call):
            labels = list(map(literal_label, group))
            result = table.get(level_key(groups[level_key(labels[0])]), "NULL")
            if members := [x for x in labels if x != functions.MISSING_LEVEL]:
                branches.append((self._is_in(node, members), result))
        own = [x for x in factor.levels if x not in (*groups.values(), gaps)]
        branches += [(self._is_in(node, [x]), table[level_key(x)]) for x in own]
        return sql.case(branches, None if other is None else table.get(level_key(other)))

    def _is_in(self, node: Node, labels: Sequence[str]) -> str:
        node = unwrapped(node, "C")
        kind = self._kind(node)
        if kind is Kind.BOOLEAN:
            values = ["TRUE" if level_key(x) in ("yes", "1") else "FALSE" for x in labels]
        elif kind is Kind.NUMBER:
            values = [x for x in labels if _is_number(x)] or ["NULL"]
        else:
            # Yes, yes and TRUE are one level, and a model does not know which the table has.
            keys = [level_key(x) for x in labels]
            words = [sql.text(x) for x in BOOLEAN_WORDS if level_key(x) in keys]
            values = [sql.text(x) for x in labels if level_key(x) not in BOOLEAN_WORDS]
            if words:
                test = sql.among(f"LOWER({self.value(node)})", words)
                return f"({sql.among(self.value(node), values)} OR {test})" if values else test
        return sql.among(self.value(node), values)

    def number(self, node: Node) -> str:
        value = self.value(node)
        if self._kind(node) is Kind.BOOLEAN:
            return f"CASE WHEN {_bare(value)} THEN 1 WHEN NOT {value} THEN 0 END"
        return value

    def value(self, node: Node) -> str:
        """Safe to nest without parentheses."""
        match node := unwrapped(node):
            case Name(name):
                return self._column(name)
            case Number(number, _):
                return f"({number_label(number)})" if number < 0 else number_label(number)
            case Boolean(flag):
                return "TRUE" if flag else "FALSE"
            case Unary("not", operand):
                return f"(NOT {self.value(operand)})"
            case Unary(_, operand):
                return f"(-{self.number(operand)})"
            case Membership(operand, items, negated):
                found = self._equals(operand, items)
                return f"(NOT ({found}))" if negated else f"({found})"
            case OperatorChain(_, operators) if operators[0] in COMPARISONS:
                return f"({' AND '.join(self._compare(*link) for link in node.links())})"
            case OperatorChain(operands, ("and" | "or" as word, *_)):
                return f"({f' {word.upper()} '.join(map(self.value, operands))})"
            case OperatorChain():
                return self._arithmetic(node)
            case Call("missing", (argument,)):
                return f"({self.value(argument)} IS NULL)"
            case Call("lower", (argument,)):
                return f"LOWER({self.value(argument)})"
            case Call("log2", (argument,)):
                return f"(LN(1e0 * {self.number(argument)}) / LN(2e0))"
            case Call(function, (argument,)) if function in _FUNCTIONS:
                return f"{_FUNCTIONS[function]}({self.number(argument)})"
        raise OddsmithError(
            f"Standard SQL has no way to write {unparse(node)} that every database reads alike. "
            + sql.USE_A_DIALECT
        )

    def _arithmetic(self, node: OperatorChain) -> str:
        first, *others = map(self.number, node.operands)
        # A product of integers could overflow, and their quotient would be cut to an integer.
        written = f"1e0 * {first}" if node.operators[0] in "*/" else first
        for operator, operand in zip(node.operators, others, strict=True):
            if operator == "^":
                written = f"POWER({written}, {operand})"
            else:
                written += f" {operator} {f'NULLIF({operand}, 0)' if operator == '/' else operand}"
        return f"({written})"

    def _compare(self, left: Node, operator: str, right: Node) -> str:
        if on_scale := ordinal_threshold(left, operator, right):
            column, passes = on_scale
            tests = []
            for holds, result in ((True, "TRUE"), (False, "FALSE")):
                if levels := [x for x in column.scale or () if passes[level_key(x)] == holds]:
                    tests.append(f"WHEN {self._is_in(column, levels)} THEN {result}")
            return f"CASE {' '.join(tests)} END"
        left, right = unwrapped(left), unwrapped(right)
        sign = _OPERATORS.get(operator, operator)
        for subject, literal in ((left, right), (right, left)):
            if isinstance(literal, Number | Text | Boolean) and not isinstance(subject, Text):
                if self._kind(subject) is Kind.TEXT:
                    found = self._equals(subject, [literal])
                    return found if operator == "==" else f"NOT ({found})"
                sides = self._compared(subject), self._literal(subject, literal)
                return f" {sign} ".join(sides if subject is left else sides[::-1])
        return f"{self.number(left)} {sign} {self.number(right)}"

    def _equals(self, node: Node, items: Sequence[Node]) -> str:
        if self._kind(node) is Kind.TEXT:
            return self._is_in(node, list(map(literal_label, items)))
        return sql.among(self._compared(node), [self._literal(node, each) for each in items])

    def _compared(self, node: Node) -> str:
        """The days of a date are compared as that date."""
        node = unwrapped(node)
        return (
            self.value(node.arguments[0])
            if isinstance(node, Call) and _is_days(node)
            else self.number(node)
        )

    def _literal(self, subject: Node, literal: Node) -> str:
        assert isinstance(literal, Number | Text | Boolean)
        value = literal_days(literal) if isinstance(literal, Text) else literal.value + 0
        if self._kind(subject) is Kind.DATE or _is_days(subject):
            return sql.text(date_label(value))
        return number_label(value)

    def _column(self, name: str) -> str:
        written, kind = sql.identifier(name, self._quote), self._plan.kinds[name]
        markers = self._plan.fields[name].missing if name in self._plan.fields else frozenset()
        codes = []
        if kind is Kind.TEXT:
            codes = [sql.text(each) for each in sorted(markers)]
        elif markers and kind is not Kind.BOOLEAN:
            numbers = filter(isfinite, missing_codes(Notation(markers), kind))
            dated = kind is Kind.DATE  # Then the codes are in seconds.
            codes = [sql.text(date_label(x / 86400)) if dated else number_label(x) for x in numbers]
        for code in codes:
            written = f"NULLIF({written}, {code})"
        return written

    def _kind(self, node: Node) -> Kind:
        return kind_of(node, self._plan.kinds)


def _is_days(node: Node) -> bool:
    return is_call(unwrapped(node), "days")


def _is_number(label: str) -> bool:
    with suppress(ValueError):
        return isfinite(float(label)) and "_" not in label and label.isascii()
    return False


def _bare(test: str) -> str:
    """Without the parentheses that `value` puts round a condition."""
    return test[1:-1] if test.startswith("(") else test
