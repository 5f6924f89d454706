"""A checked tree to its values on a batch, in NumPy, with SQL's rules for missing values."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import isfinite

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind, Mask
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.formula.functions import (
    MATH_FUNCTIONS,
    bin_edges,
    bin_labels,
    group_labels,
    keeps_missing,
    missing_label,
    special_codes,
)
from oddsmith.formula.levels import (
    as_levels,
    case_mismatch_error,
    level_key,
    literal_days,
    literal_label,
    lookup_by_code,
    normalize_numeric_label,
    relabel_column,
)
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
    Parenthesized,
    Text,
    Unary,
    columns_in,
    strip_parentheses,
    unparse,
)

_UFUNCS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def union_masks(first: Mask | None, second: Mask | None) -> Mask | None:
    """The union of two masks, of which None is the empty one."""
    return first if second is None else second if first is None else first | second


def fast_sum(values: Array) -> float:
    """Twice as fast as `sum`, whose pairwise order a mean does not need."""
    return float(np.einsum("i->", values, dtype=np.float64))


class Evaluator:
    """Evaluates nodes on one batch. Every result marks its missing values in `missing_mask`."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._columns: dict[str, Column] = {}
        self._last_had_missing = False
        self.sums: dict[str, float] = {}  # Of each complete float column, from its check.
        self.unmatched: set[tuple[Node, Node]] = set()  # Values that no level of this batch equals.

    def value(self, node: Node) -> Column:
        """A spline gives the values that it is a spline of."""
        if isinstance(node, Name):
            return self.column(node.name)
        with np.errstate(all="ignore"):
            return self._value(node)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._checked(name, self._batch.columns[name])
        return self._columns[name]

    def _checked(self, name: str, column: Column) -> Column:
        values = column.values
        if values.dtype.kind != "f":
            return Column(column.kind, values, column.missing(), column.labels)
        # A finite sum rules out NaN and infinity. Incomplete columns tend to come together, so
        # the sum is not tried after one.
        if not self._last_had_missing and isfinite(total := fast_sum(values)):
            self.sums[name] = total
            return column
        # More sweeps follow, and each one of a row-major table's column reads the whole table.
        values = np.ascontiguousarray(values)
        if np.count_nonzero(infinite := np.isinf(values)):
            row = int(infinite.argmax())
            raise OddsmithError(
                f"Column {name!r} has the infinite value {values[row]} in "
                f"{self._batch.row_label(row)}. Correct it, or make it missing."
            )
        is_missing = np.isnan(values)
        self._last_had_missing = bool(np.count_nonzero(is_missing))
        return Column(column.kind, values, is_missing) if self._last_had_missing else column

    def _value(self, node: Node) -> Column:
        match node:
            case Name(name):
                return self.column(name)
            case Number(number, _):
                return Column(Kind.NUMBER, np.broadcast_to(float(number), self._batch.n_rows))
            case Boolean(boolean):
                return Column(Kind.BOOLEAN, np.broadcast_to(boolean, self._batch.n_rows))
            case Parenthesized(inner):
                return self._value(inner)
            case Call():
                return self._call(node)
            case Unary(sign, operand):
                column = self._value(operand)
                if sign == "not":
                    return Column(Kind.BOOLEAN, ~column.values, column.missing_mask)
                return Column(Kind.NUMBER, -column.floats(), column.missing_mask)
            case Membership(operand, items, negated):
                found = self._is_in(operand, items)
                return Column(Kind.BOOLEAN, ~found.values, found.missing_mask) if negated else found
            case OperatorChain(_, operators) if operators[0] in COMPARISONS:
                return _logic("and", [self._compare(*link) for link in node.links()])
            case OperatorChain(operands, ("and" | "or" as word, *_)):
                return _logic(word, [self._value(operand) for operand in operands])
            case OperatorChain():
                return self._arithmetic(node)
        raise AssertionError(f"The tree was not checked: {node}")

    def _arithmetic(self, node: OperatorChain) -> Column:
        first, *others = (self._value(operand) for operand in node.operands)
        values, is_missing = first.floats(), first.missing_mask
        for operator, other in zip(node.operators, others, strict=True):
            values = _UFUNCS[operator](values, other.floats())
            is_missing = union_masks(is_missing, other.missing_mask)
        return self._finite(node, values, is_missing)

    def _finite(self, node: Node, values: Floats, is_missing: Mask | None) -> Column:
        fine = np.isfinite(values) if is_missing is None else np.isfinite(values) | is_missing
        if not fine.all():
            row = int(fine.argmin())
            cells = (f"{name!r} is {self.column(name).values[row]}" for name in columns_in(node))
            need = "A logarithm needs a positive value. " if unparse(node).startswith("log") else ""
            raise OddsmithError(
                f"{unparse(node)} has no finite value in {self._batch.row_label(row)}, where "
                f"{' and '.join(cells) or 'it is constant'}. {need}"
                "Correct the row, make the value missing, or change the term."
            )
        return Column(Kind.NUMBER, values, is_missing)

    def _call(self, call: Call) -> Column:
        column = self._value(call.arguments[0])
        match call.function:
            case "I":
                return column
            case "C":
                return as_levels(column)
            case "lower":
                return relabel_column(column, [label.lower() for label in column.labels])
            case "missing":
                none = np.zeros(self._batch.n_rows, bool)
                return Column(
                    Kind.BOOLEAN, none if column.missing_mask is None else column.missing_mask
                )
            case "days" | "spline":
                return Column(Kind.NUMBER, column.floats(), column.missing_mask)
            case "year":
                days = np.floor(np.nan_to_num(column.values)).astype(np.int64).view("datetime64[D]")
                years = days.astype("datetime64[Y]").view(np.int64) + 1970
                return Column(Kind.NUMBER, years, column.missing_mask)
            case "bins":
                return _binned(call, column)
            case "quantiles":  # A fit has already turned each of its own terms into bins().
                raise call.span.error(
                    "quantiles() can only be a term of om.fit, alone or in an interaction. "
                    "Here, give the cut points: bins(x, [40, 65])."
                )
            case "groups":
                return _grouped(call, as_levels(column))
        return self._finite(
            call, MATH_FUNCTIONS[call.function](column.floats()), column.missing_mask
        )

    def _compare(self, left: Node, operator: str, right: Node) -> Column:
        if on_scale := ordinal_threshold(left, operator, right):
            return self._on_scale(*on_scale)
        left, right = strip_parentheses(left), strip_parentheses(right)
        if isinstance(left, Number | Text | Boolean) and not isinstance(right, Text):
            left, operator, right = right, _MIRRORED[operator], left
        column = self._value(left)
        if not isinstance(right, Number | Text | Boolean):
            return _compare_columns(column, operator, self._value(right))
        if column.kind is Kind.TEXT:
            assert operator in ("==", "!="), "Text has no order without its scale."
            found = self._is_in_levels(left, column, [right])
            return Column(Kind.BOOLEAN, found if operator == "==" else ~found, column.missing_mask)
        # NumPy compares a Python number at the column's own precision.
        limit = literal_days(right) if isinstance(right, Text) else right.value
        return Column(Kind.BOOLEAN, _UFUNCS[operator](column.values, limit), column.missing_mask)

    def _on_scale(self, subject: Name, passes: Mapping[str, bool]) -> Column:
        column = as_levels(self.column(subject.name))
        found = [
            passes.get(level_key(x), passes.get(normalize_numeric_label(x))) for x in column.labels
        ]
        if None in found:
            off = lookup_by_code([each is None for each in found], False, column.values)
            if off.any():
                row = int(off.argmax())
                label = column.labels[column.values[row]]
                raise OddsmithError(
                    f"Column {subject.name!r} has {label!r} in {self._batch.row_label(row)}, "
                    f"which is not on its scale of {join_words(map(repr, subject.scale or ()))}. "
                    "If it stands for no value, give "
                    f"om.source(..., missing={ {subject.name: label}!r}). "
                    "Otherwise correct it, or list the levels that you mean with 'in'."
                )
        return Column(
            Kind.BOOLEAN,
            lookup_by_code(list(map(bool, found)), False, column.values),
            column.missing_mask,
        )

    def _is_in(self, operand: Node, items: Sequence[Node]) -> Column:
        column = self._value(operand)
        if column.kind is Kind.TEXT:
            return Column(
                Kind.BOOLEAN,
                self._is_in_levels(strip_parentheses(operand), column, items),
                column.missing_mask,
            )
        found = reduce(np.logical_or, (self._compare(operand, "==", item).values for item in items))
        return Column(Kind.BOOLEAN, found, column.missing_mask)

    def _is_in_levels(self, operand: Node, column: Column, items: Sequence[Node]) -> Array:
        wanted = {level_key(literal_label(item)): item for item in items}
        keys = [level_key(label) for label in column.labels]
        if all(isinstance(item, Number) for item in items):
            keys = list(map(normalize_numeric_label, keys))
        absent = wanted.keys() - keys
        self.unmatched |= {(operand, wanted[key]) for key in absent}
        if isinstance(operand, Name):
            folded = {key.casefold(): key for key in wanted}
            for code, key in enumerate(keys):
                near = folded.get(key.casefold())
                if near is not None and key not in wanted and (column.values == code).any():
                    raise case_mismatch_error(
                        operand.name, unparse(operand, backticks=True), (key, near)
                    )
        codes = [code for code, key in enumerate(keys) if key in wanted]
        if len(codes) == 1:
            return np.asarray(column.values == codes[0])
        return lookup_by_code([key in wanted for key in keys], False, column.values)


def _compare_columns(left: Column, operator: str, right: Column) -> Column:
    first, second = left.values, right.values
    if left.kind is Kind.TEXT:
        shared: dict[str, int] = {}
        first, second = (
            lookup_by_code(
                [shared.setdefault(level_key(x), len(shared)) for x in side.labels], -1, side.values
            )
            for side in (left, right)
        )
    elif np.float32 in (first.dtype, second.dtype):
        first, second = first.astype(np.float32), second.astype(np.float32)
    return Column(
        Kind.BOOLEAN,
        _UFUNCS[operator](first, second),
        union_masks(left.missing_mask, right.missing_mask),
    )


def _logic(word: str, parts: list[Column]) -> Column:
    """Three-valued logic: one false operand decides `and`, and one true operand decides `or`."""
    if len(parts) == 1:
        return parts[0]
    settled = np.zeros(len(parts[0].values), bool)
    is_missing = None
    for part in parts:
        settles = part.values if word == "or" else ~part.values
        settled |= settles if part.missing_mask is None else settles & ~part.missing_mask
        is_missing = union_masks(is_missing, part.missing_mask)
    if is_missing is not None:
        is_missing = is_missing & ~settled
    values = settled if word == "or" else ~settled
    return Column(
        Kind.BOOLEAN, values, is_missing if is_missing is not None and is_missing.any() else None
    )


def _binned(call: Call, column: Column) -> Column:
    edges, labels = bin_edges(call), bin_labels(call)
    codes: Array = np.zeros(len(column.values), np.int8 if len(labels) < 127 else np.int32)
    for edge in edges:
        codes += column.values >= edge.value
    for at, code in enumerate(special_codes(call), len(edges) + 1):
        codes[column.values == code.value] = at
    kept = keeps_missing(call)
    if column.missing_mask is not None:
        codes[column.missing_mask] = len(labels) - 1 if kept else -1
    return relabel_column(Column(Kind.TEXT, codes, None if kept else column.missing_mask), labels)


def _grouped(call: Call, column: Column) -> Column:
    groups, other = group_labels(call)
    labels = [groups.get(level_key(label), other or label) for label in column.labels]
    if column.missing_mask is not None and keeps_missing(call):
        codes = np.where(column.missing_mask, np.int32(len(labels)), column.values)
        column, labels = Column(Kind.TEXT, codes), [*labels, missing_label(call)]
    return relabel_column(column, labels)
