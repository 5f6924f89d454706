"""The actions that controls name in their `data-action`."""

from collections.abc import Callable
from math import isfinite
from typing import Any
from unicodedata import normalize

from oddsmith.app.workspace import Workspace
from oddsmith.core.errors import OddsmithError

# Given the control's key and value, an action may return the screen to go to.
Action = Callable[[Workspace, Any, Any], str | None]

ACTIONS: dict[str, Action] = {}


def action(function: Action) -> Action:
    ACTIONS[function.__name__] = function
    return function


def typed_number(text: object) -> float:
    try:
        if isfinite(number := float(normalize("NFKC", str(text)))):
            return number
    except ValueError:
        pass
    raise OddsmithError(f"{text!r} is not a number. Write one such as 65 or 1.7.")


def set_or_remove(mapping: dict[str, Any], key: str, value: object) -> None:
    if value:
        mapping[key] = value
    else:
        mapping.pop(key, None)
