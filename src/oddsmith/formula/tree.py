"""The nodes that a formula is made of, and how each is written."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from oddsmith.core.errors import OddsmithError

OrdinalScale = dict[str, float | None]  # Levels from low to high, each with its code if it has one.

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
KEYWORDS = frozenset({"and", "or", "not", "in", "true", "false", "True", "False", "TRUE", "FALSE"})


@dataclass(frozen=True)
class Span:
    """Where a token or a node stands in its formula."""

    text: str = ""
    start: int = 0
    end: int = 0

    def to(self, last: "Span") -> "Span":
        return Span(self.text, self.start, last.end)

    def error(self, message: str) -> OddsmithError:
        """The message, above the formula with carets under this span."""
        if not self.text:
            return OddsmithError(message)
        line = re.sub(r"\s", " ", self.text)
        end = min(self.end, self.start + 60)
        before = ("..." if self.start > 40 else "") + line[max(self.start - 40, 0) : self.start]
        after = line[end : end + 30] + ("..." if len(line) > end + 30 else "")
        marked = line[self.start : end]
        carets = " " * _width(before) + "^" * max(_width(marked), 1)
        return OddsmithError(f"{message}\n\n    {before}{marked}{after}\n    {carets}")


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return len(text) + wide - sum(unicodedata.combining(each) > 0 for each in text)


@dataclass(frozen=True)
class Node:
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Name(Node):
    name: str
    # Set where an ordered column is compared with a threshold.
    scale: OrdinalScale | None = field(default=None, compare=False, kw_only=True)


@dataclass(frozen=True)
class Number(Node):
    value: float
    typed: str = field(compare=False)


@dataclass(frozen=True)
class Text(Node):
    value: str


@dataclass(frozen=True)
class Boolean(Node):
    value: bool


@dataclass(frozen=True)
class Dot(Node):
    """All other columns."""


@dataclass(frozen=True)
class ListLiteral(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Parenthesized(Node):
    inner: Node


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    options: tuple[tuple[str, Node], ...] = ()

    def argument(self, name: str, position: int | None = None) -> Node | None:
        """An argument, given by name or in its position."""
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return dict(self.options).get(name)


@dataclass(frozen=True)
class Unary(Node):
    operator: str  # "-" or "not"
    operand: Node


@dataclass(frozen=True)
class OperatorChain(Node):
    """Operands joined from left to right by operators of one precedence.

    It is flat so that a formula of thousands of terms is not thousands deep. A chain of
    comparisons, `18 <= age < 65`, holds where each of its links does.
    """

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    def links(self) -> Iterator[tuple[Node, str, Node]]:
        return zip(self.operands, self.operators, self.operands[1:], strict=False)


@dataclass(frozen=True)
class Membership(Node):
    operand: Node
    items: tuple[Node, ...]
    negated: bool


def unwrapped(node: Node, *also: str) -> Node:
    """A node without its parentheses, `I(...)`, and calls of the functions in `also`."""
    while isinstance(node := strip_parentheses(node), Call) and node.function in ("I", *also):
        node = node.arguments[0]
    return node


def strip_parentheses(node: Node) -> Node:
    """A node without the parentheses round it."""
    while isinstance(node, Parenthesized):
        node = node.inner
    return node


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def is_condition(node: Node) -> bool:
    """Whether the node is written as a comparison, or as logic on comparisons."""
    match node:
        case OperatorChain(_, operators):
            return operators[0] in (*COMPARISONS, "and", "or")
        case Membership() | Unary("not", _):
            return True
    return False


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Parenthesized(inner) | Unary(_, inner):
            return (inner,)
        case OperatorChain(parts, _) | ListLiteral(parts):
            return parts
        case Call(_, arguments, options):
            return (*arguments, *(value for _, value in options))
        case Membership(operand, items, _):
            return (operand, *items)
    return ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def columns_in(node: Node) -> tuple[str, ...]:
    """The columns that a node reads, in order of first use."""
    if isinstance(node, Name):
        return (node.name,)
    return tuple(dict.fromkeys(each.name for each in walk(node) if isinstance(each, Name)))


def quoted_name(name: str) -> str:
    """A column's name as a formula must spell it."""
    if name[:1].isidentifier() and name.replace(".", "_").isidentifier() and name not in KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def quoted_text(value: str) -> str:
    """Text as a formula must spell it."""
    if "'" in value and '"' not in value:
        return f'"{value}"'
    return "'" + value.replace("'", "''") + "'"


def unparse(node: Node, *, backticks: bool = False) -> str:
    """The node in standard spelling. With `backticks`, it parses back to the same node."""
    if isinstance(node, Name):
        return quoted_name(node.name) if backticks else node.name

    def each(nodes: tuple[Node, ...]) -> list[str]:
        return [unparse(part, backticks=backticks) for part in nodes]

    match node:
        case Number():
            return node.typed
        case Text(value):
            return quoted_text(value)
        case Boolean(boolean):
            return str(boolean).lower()
        case ListLiteral(items):
            return f"[{', '.join(each(items))}]"
        case Parenthesized(inner):
            return f"({unparse(inner, backticks=backticks)})"
        case Call(function, arguments, options):
            named = [f"{name}={unparse(value, backticks=backticks)}" for name, value in options]
            return f"{function}({', '.join(each(arguments) + named)})"
        case Unary(operator, operand):
            return ("not " if operator == "not" else "-") + unparse(operand, backticks=backticks)
        case Membership(operand, items, negated):
            subject, *listed = each((operand, *items))
            return f"{subject} {'not in' if negated else 'in'} [{', '.join(listed)}]"
        case OperatorChain(operands, operators):
            joins = [sign if sign in "^:" else f" {sign} " for sign in operators]
            return "".join(a + b for a, b in zip(each(operands), [*joins, ""], strict=True))
    return "."
