"""Model: choose the outcome, the predictors and the design, and fit."""

from copy import deepcopy
from itertools import combinations
from typing import Any

from oddsmith.app import fitting
from oddsmith.app.choices import KeptModel, Predictor, Recipe
from oddsmith.app.screens.actions import action, set_or_remove, typed_number
from oddsmith.app.screens.explore import moved_thresholds
from oddsmith.app.workspace import Workspace
from oddsmith.core.errors import OddsmithError

_MAX_PAIRS = 500


def view(workspace: Workspace) -> dict[str, Any]:
    recipe, data = workspace.choices.recipe, workspace.data
    pairs = (x for x in combinations(recipe.predictors, 2) if x not in recipe.interactions)
    return {
        "variables": data.variables,
        "candidates": _candidates(workspace),
        "formula": fitting.formula_of(recipe),
        "pairs": [pair for _, pair in zip(range(_MAX_PAIRS), pairs, strict=False)],
        "fitting": fitting,
    }


def _candidates(workspace: Workspace) -> list[str]:
    recipe = workspace.choices.recipe
    taken = {recipe.outcome, *recipe.roles.values()}
    return [name for name in workspace.data.variables if name not in taken]


def _remove(recipe: Recipe, column: str) -> None:
    recipe.predictors.pop(column, None)
    recipe.interactions = [pair for pair in recipe.interactions if column not in pair]


@action
def set_outcome(workspace: Workspace, _: None, column: str) -> None:
    recipe, variable = workspace.choices.recipe, workspace.data[column]
    recipe.outcome, recipe.event, recipe.order = column, variable.usual_event, variable.levels
    recipe.family, workspace.choices.searched = "binary", False
    _remove(recipe, column)


@action
def set_option(workspace: Workspace, option: str, value: Any) -> None:
    setattr(workspace.choices.recipe, option, None if value == "" else value)
    if option == "event":
        workspace.choices.searched = False


@action
def move_level_up(workspace: Workspace, at: int, _: None) -> None:
    order = workspace.choices.recipe.order
    order.insert(at - 1, order.pop(at))


@action
def set_predictor(workspace: Workspace, column: str, ticked: bool) -> None:
    recipe, variable = workspace.choices.recipe, workspace.data[column]
    _remove(recipe, column)
    if ticked:
        recipe.predictors[column] = Predictor(fitting.forms_of(variable)[0], variable.middle)


@action
def set_all_predictors(workspace: Workspace, ticked: bool, _: None) -> None:
    for column in _candidates(workspace):
        if ticked and workspace.data[column].is_identifier:
            continue
        if (column in workspace.choices.recipe.predictors) != ticked:
            set_predictor(workspace, column, ticked)


@action
def set_form(workspace: Workspace, column: str, form: str) -> None:
    workspace.choices.recipe.predictors[column].form = form


@action
def set_threshold(workspace: Workspace, column: str, value: str) -> None:
    workspace.choices.recipe.predictors[column].threshold = typed_number(value)


@action
def set_rise(workspace: Workspace, column: str, value: str) -> None:
    if (rise := typed_number(value)) <= 0:
        raise OddsmithError(f"The rise in {column!r} must be above 0, such as 1 or 10.")
    workspace.choices.recipe.predictors[column].per = rise


@action
def add_interaction(workspace: Workspace, _: None, at: str) -> None:
    workspace.choices.recipe.interactions.append(view(workspace)["pairs"][int(at)])


@action
def remove_interaction(workspace: Workspace, at: int, _: None) -> None:
    del workspace.choices.recipe.interactions[at]


@action
def set_design(workspace: Workspace, _: None, design: str) -> None:
    recipe = workspace.choices.recipe
    roles = {*fitting.DESIGNS[design].meaning, *fitting.OTHER_ROLES}
    recipe.design, recipe.roles = design, {x: y for x, y in recipe.roles.items() if x in roles}


@action
def set_role(workspace: Workspace, role: str, column: str) -> None:
    set_or_remove(workspace.choices.recipe.roles, role, column)
    _remove(workspace.choices.recipe, column)


@action
def type_formula(workspace: Workspace, _: None, text: str | None) -> None:
    recipe = workspace.choices.recipe
    recipe.typed = None
    if text and text.strip() != fitting.formula_of(recipe).strip():
        recipe.typed = text.strip()


@action
def fit(workspace: Workspace, *_: None) -> str:
    return fit_and_keep(workspace, workspace.choices.recipe)


def fit_and_keep(workspace: Workspace, recipe: Recipe) -> str:
    """Each different model is kept, so that none is lost by trying another."""
    choices = workspace.choices
    same = [(x.reading, x.recipe) == (choices.reading, recipe) for x in choices.models]
    if not any(same):
        dragged = [*choices.dragged, *moved_thresholds(workspace)]
        name = f"Model {choices.fitted + 1}"
        kept = KeptModel(name, deepcopy(choices.reading), deepcopy(recipe), dragged)
        workspace.result(kept).ratios  # noqa: B018 - Any error then shows beside the choices.
        choices.models.append(kept)
        choices.fitted += 1
    choices.current, choices.tab = [*same, True].index(True), "Finding"
    return "results"
