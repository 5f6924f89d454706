"""A formula to its syntax tree, by precedence climbing. Nothing is ever run as code."""

import math
from dataclasses import dataclass

from oddsmith.core.errors import OddsmithError
from oddsmith.formula.random_terms import BAR_ADVICE, take_random_intercept
from oddsmith.formula.tokenizer import Token, TokenType, tokenize
from oddsmith.formula.tree import (
    COMPARISONS,
    KEYWORDS,
    Boolean,
    Call,
    Dot,
    ListLiteral,
    Membership,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    Text,
    Unary,
)

MAX_DEPTH = 100

_NOT, _COMPARE, _SUM, _NEGATE, _POWER = 3, 4, 5, 8, 9
_PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys((*COMPARISONS, "in", "not"), _COMPARE),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/", 6),
    ":": 7,
    "^": _POWER,
}
_AFTER_OPERAND = (*"*/^:~)],=|", *COMPARISONS, "and", "or", "in")
_EXAMPLE = '"died ~ sex + (age >= 65)"'


@dataclass(frozen=True)
class Formula:
    outcome: Node
    right: Node
    group: Name | None = None  # The column of a random intercept, `(1 | site)`.


def parse_formula(text: str, *, random_intercept: bool = False) -> Formula:
    """A random intercept is an error unless the caller can fit one."""
    if not isinstance(text, str):
        raise OddsmithError(
            f"The formula must be text, such as {_EXAMPLE}, not a {type(text).__name__}. "
            "It comes first, and the data second."
        )
    parser = _Parser(text)
    if not any(token.type is TokenType.SIGN and token.value == "~" for token in parser.tokens):
        raise parser.tokens[0].span.error(
            f"A formula needs '~' between the outcome and the terms, as in {_EXAMPLE}."
        )
    parser.tokens, group = take_random_intercept(parser.tokens)
    if group is not None and not random_intercept:
        raise group.span.error(
            "A random intercept cannot be used here. Leave it out, or fit the model with om.fit."
        )
    outcome = parser.expression()
    parser.expect("~")
    return Formula(outcome, parser.rest(), group)


def parse_expression(text: str) -> Node:
    return _Parser(text).rest()


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self._at = 0
        self._depth = 0

    def rest(self) -> Node:
        node = self.expression()
        if self._next.type is not TokenType.END:
            raise self._unexpected("the end of the formula")
        return node

    def expression(self, loosest: int = 1) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._next.span.error(
                f"The formula is nested more than {MAX_DEPTH} deep. "
                "Compute this part as a column of the data."
            )
        node = self._operand()
        while (precedence := _PRECEDENCE.get(self._sign, 0)) >= loosest:
            node = (
                self._member(node) if self._sign in ("in", "not") else self._chain(node, precedence)
            )
        self._depth -= 1
        return node

    def expect(self, sign: str) -> Token:
        if self._sign != sign:
            raise self._unexpected(repr(sign))
        return self._take()

    @property
    def _next(self) -> Token:
        return self.tokens[self._at]

    @property
    def _sign(self) -> str:
        token = self.tokens[self._at]
        return token.value if token.type is TokenType.SIGN else ""

    def _take(self) -> Token:
        self._at += 1
        return self.tokens[self._at - 1]

    def _chain(self, first: Node, precedence: int) -> Node:
        operands, operators = [first], []
        while _PRECEDENCE.get(self._sign) == precedence and self._sign not in ("in", "not"):
            operators.append(self._take().value)
            # Powers bind to the right, and may be negative: 2^-x^2 is 2^(-(x^2)).
            operands.append(self.expression(_NEGATE if precedence == _POWER else precedence + 1))
        return OperatorChain(
            tuple(operands), tuple(operators), span=first.span.to(operands[-1].span)
        )

    def _member(self, operand: Node) -> Node:
        if isinstance(operand, Membership):
            raise self._next.span.error("Put 'and' or 'or' between two conditions.")
        negated = self._take().value == "not"
        if negated:
            self.expect("in")
        if self._sign != "[":
            raise self._next.span.error("List the values in square brackets: x in ['a', 'b'].")
        listed = self._items(self._take())
        return Membership(operand, listed.items, negated, span=operand.span.to(listed.span))

    def _operand(self) -> Node:
        if self._next.type is TokenType.END or self._sign in _AFTER_OPERAND:
            raise self._next.span.error("A column, a number or a condition is missing here.")
        token = self._take()
        if token.type is TokenType.NUMBER:
            return _number(token)
        if token.type is TokenType.TEXT:
            return Text(token.value, span=token.span)
        if token.type is TokenType.NAME and self._sign == "(":
            return self._call(token)
        if token.type is not TokenType.SIGN:
            return Name(token.value, span=token.span)
        return self._after_sign(token)

    def _after_sign(self, token: Token) -> Node:
        match token.value:
            case "(":
                inner = self.expression()
                return Parenthesized(inner, span=token.span.to(self.expect(")").span))
            case "[":
                return self._items(token)
            case ".":
                return Dot(span=token.span)
            case "+":
                return self.expression(_NEGATE)
            case "-" | "not":
                operand = self.expression(_NEGATE if token.value == "-" else _NOT)
                span = token.span.to(operand.span)
                if token.value == "-" and isinstance(operand, Number) and operand.typed[0] != "-":
                    return Number(-operand.value, "-" + operand.typed, span=span)
                return Unary(token.value, operand, span=span)
        return Boolean(token.value.lower() == "true", span=token.span)

    def _items(self, opening: Token) -> ListLiteral:
        items = []
        while self._sign != "]":
            items.append(self.expression(_SUM))
            if self._sign != "]":
                self._comma("]")
        return ListLiteral(tuple(items), span=opening.span.to(self._take().span))

    def _call(self, function: Token) -> Node:
        self._take()
        arguments, options = [], []
        while self._sign != ")":
            is_name = self._next.type is TokenType.NAME
            if is_name and self.tokens[self._at + 1][:2] == (TokenType.SIGN, "="):
                name, _ = self._take(), self._take()
                options.append((name.value, self.expression()))
            else:
                arguments.append(self.expression())
            if self._sign != ")":
                self._comma(")")
        span = function.span.to(self._take().span)
        return Call(function.value, tuple(arguments), tuple(options), span=span)

    def _comma(self, closing: str) -> None:
        if self._sign != ",":
            raise self._unexpected(f"',' or {closing!r}")
        self._take()

    def _unexpected(self, wanted: str) -> OddsmithError:
        token = self._next
        if self._sign == "|":
            return token.span.error(BAR_ADVICE)
        if self._sign == "=":
            return token.span.error("Write '==' to test that two values are equal.")
        if token.type is TokenType.NAME and token.value.lower() in KEYWORDS:
            return token.span.error(f"Write {token.value.lower()!r} in lower case.")
        if token.type not in (TokenType.SIGN, TokenType.END) or self._sign == "(":
            return token.span.error(
                "An operator such as '+' is missing here. If this is part of a column's name, "
                "put the whole name in backticks: `petal length (cm)`."
            )
        if self._sign == "," and self._depth <= 1:
            return token.span.error("Put '+' between terms, and '.' in a decimal number.")
        return token.span.error(f"Expected {wanted} here.")


def _number(token: Token) -> Number:
    value = float(token.value)
    if not math.isfinite(value):
        raise token.span.error("This number is too large. The limit is about 1e308.")
    # A whole number stays an int, so that it compares exactly with a column of long ids.
    whole = token.value.isdecimal() and len(token.value) < 20
    return Number(int(token.value) if whole else value, token.value, span=token.span)
