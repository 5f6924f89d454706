"""Explore: drag thresholds across a scatter plot, and watch the odds table follow."""

from dataclasses import replace
from functools import partial
from typing import Any

import oddsmith as om
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.scatter_sample import sample_by_outcome
from oddsmith.app.chain import odds_chain
from oddsmith.app.choices import Axis, Predictor
from oddsmith.app.fitting import term
from oddsmith.app.scatter import Scatter, lay_out
from oddsmith.app.screens.actions import action, typed_number
from oddsmith.app.workspace import Workspace
from oddsmith.formula.tree import quoted_name


def view(workspace: Workspace) -> dict[str, Any]:
    choices, variables = workspace.choices, workspace.data.variables
    taken = {choices.recipe.outcome, *choices.recipe.roles.values()}
    numbers = [
        name for name, each in variables.items() if each.is_measurement and name not in taken
    ]
    if not choices.axes or any(axis.column not in numbers for axis in choices.axes):
        likely = sorted(
            numbers, key=lambda x: (variables[x].is_identifier, variables[x].is_category)
        )
        choices.axes = [Axis(name, variables[name].middle) for name in likely[:2]]
        choices.searched = False
    return {
        "variables": variables,
        "numbers": numbers,
        "scatter": partial(_scatter, workspace),
        "tables": partial(_tables, workspace),
        "found": lambda: _search(workspace),
    }


def _call(workspace: Workspace, terms: list[str]) -> dict[str, Any]:
    """The arguments of a fit or a search. The columns are in memory, so a drag reads no file."""
    choices = workspace.choices
    outcome, counts = str(choices.recipe.outcome), choices.recipe.roles.get("counts")
    names = [outcome, *(axis.column for axis in choices.axes), *([counts] if counts else [])]
    retain = partial(workspace.data.source.retain, names)
    return {
        "formula": f"{quoted_name(outcome)} ~ {' + '.join(terms)}",
        "data": workspace.remembered(("columns", choices.reading, names), retain),
        "event": choices.recipe.event,
        "counts": counts,
    }


def _key(workspace: Workspace) -> tuple[object, ...]:
    choices, recipe = workspace.choices, workspace.choices.recipe
    columns = [axis.column for axis in choices.axes]
    return choices.reading, recipe.outcome, recipe.event, recipe.roles.get("counts"), columns


def _fit(workspace: Workspace) -> om.Model:
    terms = [term(x.column, Predictor("threshold", x.threshold)) for x in workspace.choices.axes]
    return om.fit(**_call(workspace, terms))


def _scatter(workspace: Workspace) -> Scatter:
    variables = [workspace.data[axis.column] for axis in workspace.choices.axes]

    def draw() -> Scatter:
        model, names = _fit(workspace), [each.name for each in variables]
        samples = sample_by_outcome(model._record.design.plan, model._rows.batches(), names, 0)
        return lay_out(samples, variables)

    return workspace.remembered(("scatter", _key(workspace)), draw)


def _tables(workspace: Workspace) -> dict[str, Any]:
    model, axes = _fit(workspace), workspace.choices.axes
    labels = {x.column: workspace.labels[x.column] for x in axes if x.column in workspace.labels}
    names = DisplayLabels(model._record.design, labels)
    case = {axis.column: axis.threshold for axis in axes}
    table = names.table(model.odds_table().data)
    observed = tuple(replace(x, group="") for x in table.display if x.group != "Model")
    return {
        "odds": replace(table, title="", display=observed, notes=()),
        "chain": odds_chain(names.table(model.explain(case).data)),
        "notes": model._record.warnings,
    }


def _search(workspace: Workspace) -> om.FoundModel:
    terms = [quoted_name(axis.column) for axis in workspace.choices.axes]
    settings: dict[str, Any] = {"max_conditions": len(terms), "alpha": 0.05 if terms[1:] else 1}
    return workspace.remembered(
        ("search", _key(workspace)),
        lambda: om.find_conditions(**_call(workspace, terms), **settings),
    )


def moved_thresholds(workspace: Workspace) -> list[tuple[str, float]]:
    """A line that is still where it began was not chosen from the outcome."""
    axes, data = workspace.choices.axes, workspace.data
    return [(x.column, x.threshold) for x in axes if x.threshold != data[x.column].middle]


@action
def set_axis(workspace: Workspace, at: int, column: str) -> None:
    workspace.choices.dragged += moved_thresholds(workspace)
    axes = workspace.choices.axes
    if column in [axis.column for axis in axes]:
        axes.reverse()
    else:
        axes[at : at + 1] = [Axis(column, workspace.data[column].middle)] if column else []
    workspace.choices.searched = False


@action
def move_threshold(workspace: Workspace, at: int, value: str) -> None:
    workspace.choices.axes[at].threshold = typed_number(value)
    workspace.choices.searched = False


@action
def find_thresholds(workspace: Workspace, *_: None) -> None:
    found = list(_search(workspace).conditions())
    for axis in workspace.choices.axes:
        own = (row["threshold"] for row in found if row["column"] == axis.column)
        axis.threshold = next((float(x) for x in own if x == x), axis.threshold)
    workspace.choices.searched = True


@action
def keep_conditions(workspace: Workspace, *_: None) -> str:
    choices = workspace.choices
    for axis in choices.axes:
        form = "found" if choices.searched else "threshold"
        choices.recipe.predictors[axis.column] = Predictor(form, axis.threshold)
        choices.dragged.append((axis.column, axis.threshold))
    choices.recipe.goal, choices.recipe.typed = "fit", None
    return "model"
