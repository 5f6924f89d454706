"""Data: open a file, see its columns, and settle how it is read."""

import re
from typing import Any

from oddsmith.app.choices import Reading, Recipe
from oddsmith.app.examples import EXAMPLES
from oddsmith.app.files import MAX_UPLOAD
from oddsmith.app.screens.actions import action, set_or_remove
from oddsmith.app.workspace import Workspace
from oddsmith.core.errors import OddsmithError


def view(workspace: Workspace) -> dict[str, Any]:
    return {
        "examples": EXAMPLES,
        "megabytes": MAX_UPLOAD // 1_000_000,
        "load": lambda: workspace.data,
    }


def _reading(workspace: Workspace, target: str) -> Reading:
    return workspace.score_reading if target == "score" else workspace.choices.reading


@action
def set_reading(workspace: Workspace, key: list[str], value: Any) -> None:
    target, option, _ = key
    reading = _reading(workspace, target)
    if option == "rows" and value:
        if len(lines := re.findall(r"\d+", value)) != 2:
            raise OddsmithError("Give the header's line and the last line, such as 3-120.")
        value = tuple(map(int, lines))
    if option == "sheet" and value.isdecimal() and len(value) < 3:  # A year is a sheet's name.
        value = int(value)
    setattr(reading, option, value if isinstance(value, bool) else value or None)
    if target == "data":
        _forget_absent(workspace)


@action
def set_missing(workspace: Workspace, column: str, codes: str) -> None:
    listed = [code.strip() for code in codes.split(";") if code.strip()]
    set_or_remove(workspace.choices.reading.missing, column, listed)
    _forget_absent(workspace)


@action
def add_missing(workspace: Workspace, key: list[str], _: None) -> None:
    target, column, code = key
    _reading(workspace, target).missing.setdefault(column, []).append(code)
    if target == "data":
        _forget_absent(workspace)


@action
def clear_missing(workspace: Workspace, target: str, _: None) -> None:
    _reading(workspace, target).missing.clear()


@action
def set_label(workspace: Workspace, column: str, label: str) -> None:
    set_or_remove(workspace.labels, column, label.strip())


@action
def set_reference(workspace: Workspace, column: str, level: str) -> None:
    set_or_remove(workspace.choices.recipe.reference, column, level)


def _forget_absent(workspace: Workspace) -> None:
    """Drop the choices of columns and levels that the file, as now read, does not have."""
    try:
        variables = workspace.data.variables
    except OddsmithError:
        return  # The screen shows why, and the choices wait for a reading that works.
    choices = workspace.choices
    recipe = choices.recipe
    if not {recipe.outcome, *recipe.predictors, *recipe.roles.values()} <= {None, *variables}:
        recipe = choices.recipe = Recipe()
    choices.axes = [
        x for x in choices.axes if x.column in variables and variables[x.column].is_measurement
    ]
    recipe.reference = {
        name: level
        for name, level in recipe.reference.items()
        if name in variables and level in variables[name].levels
    }
    if recipe.outcome is not None:
        outcome = variables[recipe.outcome]
        recipe.order = [
            x for x in dict.fromkeys(recipe.order + outcome.levels) if x in outcome.levels
        ]
        if recipe.event not in outcome.levels:
            recipe.event = outcome.usual_event
        if len(outcome.levels) <= 2:
            recipe.family = "binary"
