"""The model specification: all that the user asked for, as plain data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from oddsmith.core.errors import OddsmithError
from oddsmith.design.special import SpecialColumns

Function = Literal["fit", "find_conditions", "risk_score", "scorecard", "from_odds"]


@dataclass(frozen=True)
class ObjectSpec:
    """An option that is an object, such as `om.Lasso(folds=5)`: its class and its arguments."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # These are written into scripts without quotes, and may come from a model file.
        if not all(each.isidentifier() for each in (self.name, *self.arguments)):
            raise ValueError("an option's class or argument has no valid name")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """The call that made a model, without its data.

    A new option of `fit` takes a field here, or in `SpecialColumns` if it names a column. It is
    then saved, and written in the report's call, with no more code.
    """

    function: Function = "fit"
    formula: str = ""  # As typed.
    family: str = "binary"
    order: list[Any] | None = None
    event: Any = None
    reference: Mapping[str, Any] = field(default_factory=dict)
    method: str | ObjectSpec = "auto"
    special: SpecialColumns = field(default_factory=SpecialColumns)
    subset: str | None = None
    correlation: str | None = None
    small_sample: bool = True
    robust: bool = False
    impute: bool | ObjectSpec = False
    imputed: str | None = None  # The column that numbers stacked copies.
    settings: Mapping[str, Any] = field(default_factory=dict)  # The function's own arguments.
    incomplete: bool = False  # From a file of format 1, which did not keep every setting.
    refitted: bool = False  # A scorecard from `refit`, whose groups may name absent levels.
    recalibrations: tuple[bool, ...] = ()  # The `slope` of each call of `recalibrate` since.

    @classmethod
    def from_arguments(cls, function: Function, arguments: Mapping[str, Any]) -> "ModelSpec":
        """The spec of a call, from its arguments by name: `locals()` at the top of the function."""
        given = {name: value for name, value in arguments.items() if name != "data"}
        if isinstance(given.get("order"), set | frozenset):
            raise OddsmithError(
                "order= takes a list of the levels from lowest to highest. A set has no order."
            )
        special = SpecialColumns(**{x: given.pop(x) for x in _SPECIAL if x in given})
        options = {x: _plain(given.pop(x)) for x in _OPTIONS if x in given}
        if options.get("reference") is None:
            options["reference"] = {}
        if not isinstance(options["reference"], Mapping):
            raise OddsmithError("reference= takes a dict from column to level: {'race': 'white'}.")
        if (robust := options.get("robust", False)) not in (True, False):
            raise OddsmithError(f"robust= is True, for HC0 errors, or False; not {robust!r}.")
        options["robust"] = bool(robust)
        return cls(
            function=function,
            formula=given.pop("formula", ""),
            special=special,
            settings=_plain(given),
            **options,
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """Every option by the name of its argument."""
        options = {name: getattr(self, name) for name in _OPTIONS if name != "robust"}
        return {**self.settings, **options, **self.special.given, "robust": self.robust}

    def with_settings(self, **changes: object) -> "ModelSpec":
        return replace(self, settings={**self.settings, **_plain(changes)})


_SPECIAL = [each.name for each in fields(SpecialColumns)]
_NOT_OPTIONS = (
    *("function", "formula", "special", "settings"),
    *("incomplete", "refitted", "recalibrations"),
)
_OPTIONS = [each.name for each in fields(ModelSpec) if each.name not in _NOT_OPTIONS]


def _plain(value: Any) -> Any:
    """A copy in JSON's types. A date or the like becomes its text, which names the same level."""
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if is_dataclass(value) and not isinstance(value, type):
        given = ((x, _plain(getattr(value, x.name))) for x in fields(value) if x.init)
        changed = {x.name: setting for x, setting in given if setting != x.default}
        return ObjectSpec(type(value).__name__, changed)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray) and not value.ndim:
        return _plain(value[()])
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(each) for each in value]
    return str(value)
