"""The families by name."""

from typing import Any

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Design
from oddsmith.families.binary.family import Binary
from oddsmith.families.conditional.family import Conditional
from oddsmith.families.family import Family
from oddsmith.families.multinomial import Multinomial
from oddsmith.families.ordinal import Ordinal
from oddsmith.families.random_intercept.family import RandomIntercept

_ALL: list[Family[Any]] = [Binary(), Multinomial(), Ordinal(), Conditional(), RandomIntercept()]
FAMILIES = {each.name: each for each in _ALL}


def family_named(name: object, matched: str | None = None) -> Family[Any]:
    if not isinstance(name, str) or name not in FAMILIES:
        advice = did_you_mean(str(name), FAMILIES, "family name")
        raise OddsmithError(f"There is no family {name!r}. {advice}")
    if matched is not None and name not in ("binary", "conditional"):
        raise OddsmithError(
            f"matched= needs a binary outcome, not family={name!r}. Fit each level against the "
            "reference level in turn, or use cluster= for rows that are merely related."
        )
    return FAMILIES[name if matched is None else "conditional"]


def family_of(design: Design) -> Family[Any]:
    return FAMILIES[design.plan.family].for_design(design)
