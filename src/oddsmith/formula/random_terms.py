"""The random term of a formula, `(1 | site)`, which is taken out before the rest is parsed."""

from oddsmith.formula.tokenizer import Token, TokenType
from oddsmith.formula.tree import COMPARISONS, Name

BAR_ADVICE = "Write 'or' between conditions. For a random intercept, add the term (1 | group)."


def take_random_intercept(tokens: list[Token]) -> tuple[list[Token], Name | None]:
    """The tokens without the random intercept, and its column. Other random terms are refused."""
    signs = [each.value if each.type is TokenType.SIGN else "" for each in tokens]
    if "|" not in signs:
        return tokens, None
    bar = signs.index("|")
    start, end = _enclosing(signs, bar, -1), _enclosing(signs, bar, 1)
    if start < 0 or end < 0 or bar < signs.index("~") or _has_condition(signs[start:end]):
        raise tokens[bar].span.error(BAR_ADVICE)
    span, left, right = tokens[start].span.to(tokens[end].span), bar - start - 1, end - bar - 1
    if left != 1 or tokens[start + 1][:2] != (TokenType.NUMBER, "1"):
        raise span.error(
            "Random slopes are not supported: only a random intercept, as in (1 | group). If the "
            "effect differs between groups, use cluster= in its place. If these are conditions, "
            "write 'or' between them."
        )
    if right != 1 or tokens[end - 1].type not in (TokenType.NAME, TokenType.QUOTED_NAME):
        raise span.error(
            "Name one column after '|'. Nested and crossed random effects are not supported; for "
            "groups that two columns define together, join them into one column."
        )
    if "|" in signs[end:]:
        raise tokens[signs.index("|", end)].span.error(
            "A model can have only one random term. Keep one (1 | group), and enter the other "
            "grouping as an ordinary term, or use cluster= with the outer one in place of both."
        )
    nested = signs[:start].count("(") > signs[:start].count(")")
    last = tokens[end + 1].type is TokenType.END
    if nested or signs[start - 1] not in ("+", "~") or not (last or signs[end + 1] in ("+", "-")):
        raise span.error("A random intercept is a term of its own. Join it to the others with '+'.")
    group = Name(tokens[end - 1].value, span=span)
    if signs[start - 1] == "+":
        return tokens[: start - 1] + tokens[end + 1 :], group
    return [*tokens[:start], tokens[start + 1], *tokens[end + 1 :]], group


def _enclosing(signs: list[str], at: int, direction: int) -> int:
    """The position of the nearest bracket round `at` on one side; -1 if there is none."""
    depth = 0
    while 0 <= (at := at + direction) < len(signs):
        depth += direction * ((signs[at] == "(") - (signs[at] == ")"))
        if depth < 0:
            return at
    return -1


def _has_condition(signs: list[str]) -> bool:
    return not set(signs).isdisjoint((*COMPARISONS, "in", "and", "or", "not"))
