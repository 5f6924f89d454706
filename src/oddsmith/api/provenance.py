"""Each table and figure remembers the calls that made it, for its caption and its Methods."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from oddsmith.api.table import Table
from oddsmith.model.model import FittedModel
from oddsmith.present.report.analysis import Analysis

P = ParamSpec("P")
R = TypeVar("R")

_ATTRIBUTE = "_oddsmith_analyses"
_inner: ContextVar[list[Analysis] | None] = ContextVar("analyses", default=None)


def analyses_of(result: object) -> tuple[Analysis, ...]:
    usual = (Analysis("", table=result.data),) if isinstance(result, Table) else ()
    return getattr(result, _ATTRIBUTE, usual)


def analyses_so_far() -> list[Analysis]:
    """The analyses that the running call has made. It may append to the list."""
    found = _inner.get()
    assert found is not None
    return found


def traced(function: Callable[P, R]) -> Callable[P, R]:
    """For a function that makes a table from data, or from the tables of several models."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = run_traced(function.__name__, None, function, args, kwargs)
        return result

    return call


def run_traced(
    name: str, model: FittedModel | None, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    inner: list[Analysis] = []
    token = _inner.set(inner)
    try:
        result = function(*args, **kwargs)
    finally:
        _inner.reset(token)
    is_table = isinstance(result, Table)
    if is_table or name.startswith("plot."):
        given = signature(function).bind(*args, **kwargs).arguments
        own = Analysis(name, model, result.data if is_table else None, _without_data(given.items()))
        # What a model's own table calls on the way is no analysis of the user's.
        made = (own,) if is_table and model is not None else (own, *inner)
        setattr(result, _ATTRIBUTE, analyses_of(result) * (not is_table) + made)
        if (outer := _inner.get()) is not None:
            outer += made
    return result


def _without_data(arguments: Iterable[tuple[str, object]]) -> dict[str, object]:
    """A result must not keep the user's rows alive, or carry them into a pickle."""
    kept: dict[str, object] = {}
    for name, value in arguments:
        if name == "labels" and isinstance(value, Mapping):
            kept[name] = dict(value)
        elif value is not None:
            kept[name] = value if isinstance(value, str | float | int) and name != "data" else True
    return kept
