"""What the searches ask of a setting that is a number."""

from math import isfinite
from numbers import Real

from oddsmith.errors import OddsmithError


def check_number(name: str, value: object, low: float, high: float, *, whole: bool = False) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else None
    if (
        number is None
        or not isfinite(number)
        or not low <= number <= high
        or (whole and number % 1)
    ):
        kind = "a whole number" if whole else "a number"
        raise OddsmithError(f"{name} is {kind} from {low:,.10g} to {high:,.10g}, not {value!r}.")
