"""Results: the finding and its cautions first, then each of the model's tables and figures."""

from base64 import b64encode
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from oddsmith.app.comparison import comparable, side_by_side
from oddsmith.app.result import Result
from oddsmith.app.screens.actions import action
from oddsmith.app.screens.model import fit_and_keep
from oddsmith.app.workspace import Workspace
from oddsmith.present.report.document import Caution, Picture, ReportPart

OWN_TABS = ("Finding", "Table 1", "Subgroups", "Validation", "Side by side")
_PIXELS_PER_INCH = 110


def view(workspace: Workspace) -> dict[str, Any]:
    result, choices = workspace.result(), workspace.choices
    if choices.tab not in (names := tabs(workspace)):
        choices.tab = names[0]
    recipe, variables = result.kept.recipe, result.data.variables
    taken = {recipe.outcome, *recipe.roles.values()}
    return {
        "result": result,
        "tabs": names,
        "parts": partial(parts, workspace, choices.tab),
        "image": lambda at: partial(_image, workspace, at),
        "groupings": [
            name
            for name, each in variables.items()
            if each.is_category and 1 < len(each.levels) <= 8 and name not in taken
        ],
        "searchable": not recipe.typed
        and recipe.family == "binary"
        and not recipe.impute
        and recipe.design in ("independent", "clustered"),
    }


def tabs(workspace: Workspace) -> list[str]:
    result = workspace.result()
    supports = result.model.supports
    if supports("gains"):
        offered = {name: name not in ("Summary", "Calculator") for name in result.sections}
        offered = {"Finding": True, **offered}
    else:
        offered = {
            "Finding": True,
            "Table 1": supports("describe"),
            "Tables": True,
            "Figures": True,
            "Subgroups": supports("subgroups"),
            "Checks": True,
        }
    offered["Validation"] = supports("validate")
    offered["Methods"] = offered.pop("Methods", True)
    offered["Side by side"] = len(workspace.choices.models) > 1
    return [name for name, has in offered.items() if has]


def parts(workspace: Workspace, tab: str) -> Sequence[ReportPart]:
    """A tab's paragraphs, tables and figures."""
    return workspace.remembered(_key(workspace, tab), partial(_parts, workspace, tab))


def _key(workspace: Workspace, tab: str) -> tuple[object, ...]:
    kept = workspace.kept
    settings = {
        "Table 1": kept.table_one_by,
        "Subgroups": (kept.exposure, kept.subgroups),
        "Validation": kept.validated,
        "Side by side": [workspace.key(each) for each in workspace.choices.models],
    }
    return workspace.key(kept), tab, settings.get(tab)


def _parts(workspace: Workspace, tab: str) -> Sequence[ReportPart]:
    result = workspace.result()
    match tab:
        case "Finding":
            return result.headline
        case "Table 1":
            return [result.table_one().data]
        case "Subgroups" if call := result.subgroup_call:
            plot = Picture(partial(result.model.plot.subgroups, **call), "Odds ratios by subgroup.")
            return [result.subgroups().data, plot]
        case "Validation":
            return [result.validation().data] if result.kept.validated else []
        case "Side by side":
            return _side_by_side(all_results(workspace))
    return result.sections.get(tab, [])


def all_results(workspace: Workspace) -> list[Result]:
    return [workspace.result(kept) for kept in workspace.choices.models]


def _side_by_side(results: list[Result]) -> list[ReportPart]:
    if len(compared := comparable(results)) < 2:
        return ["Fit two models of odds ratios to see them side by side."]
    table = side_by_side(compared).data
    cautions = [f"{each.kept.name}: {each.caution}" for each in compared if each.caution]
    return [*map(Caution, cautions), replace(table, notes=(*table.notes, *cautions))]


def _image(workspace: Workspace, at: int) -> dict[str, object]:
    def draw() -> dict[str, object]:
        picture = parts(workspace, workspace.choices.tab)[at]
        assert isinstance(picture, Picture)
        content, width, height = picture.image("svg")
        return {
            "src": f"data:image/svg+xml;base64,{b64encode(content).decode()}",
            "width": round(_PIXELS_PER_INCH * width),
            "height": round(_PIXELS_PER_INCH * height),
        }

    return workspace.remembered((_key(workspace, workspace.choices.tab), at), draw)


@action
def show_tab(workspace: Workspace, tab: str, _: None) -> None:
    workspace.choices.tab = tab


@action
def show_model(workspace: Workspace, at: int, _: None) -> None:
    workspace.choices.current = at


@action
def remove_model(workspace: Workspace, *_: None) -> None:
    choices = workspace.choices
    del choices.models[choices.current]
    choices.current = max(choices.current - 1, 0)


@action
def change_model(workspace: Workspace, *_: None) -> str:
    choices, kept = workspace.choices, workspace.kept
    if choices.reading != kept.reading:
        choices.axes = []  # Read the other way, the file may not have their columns.
    choices.recipe, choices.reading = deepcopy(kept.recipe), deepcopy(kept.reading)
    return "model"


@action
def set_result_option(workspace: Workspace, option: str, value: Any) -> None:
    setattr(workspace.kept, option, None if value == "" else value)


@action
def set_subgroup(workspace: Workspace, column: str, ticked: bool) -> None:
    kept = workspace.kept
    kept.subgroups = [x for x in kept.subgroups if x != column] + [column] * ticked


@action
def validate(workspace: Workspace, *_: None) -> None:
    workspace.kept.validated = bool(workspace.result().validation())


@action
def allow_for_search(workspace: Workspace, *_: None) -> None:
    recipe = deepcopy(workspace.kept.recipe)
    for name in workspace.result().dragged:
        recipe.predictors[name].form = "found"
    fit_and_keep(workspace, recipe)
