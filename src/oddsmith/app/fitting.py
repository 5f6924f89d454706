"""From the Model screen's choices to a formula, and to a call of the library."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

import oddsmith as om
from oddsmith.app.choices import Predictor, Recipe
from oddsmith.app.dataset import Dataset, Variable
from oddsmith.core.batch import Kind, number_label
from oddsmith.formula.parser import parse_formula
from oddsmith.formula.tree import Dot, Name, columns_in, quoted_name, walk


class Option(NamedTuple):
    words: str
    meaning: Any


# How a column enters the model.
FORMS = {
    "line": Option("Straight line", "{name}"),
    "curve": Option("Curve", "spline({name}, 4)"),
    "quartiles": Option("Quartiles", "quantiles({name}, 4)"),
    "threshold": Option("Threshold", "({name} >= {threshold})"),
    "found": Option("Found by search", "{name}"),
    "category": Option("Category", "C({name})"),
    "plain": Option("Category", "{name}"),
    "lower": Option("Ignoring case", "lower({name})"),
    "year": Option("By year", "year({name})"),
    "days": Option("By day", "days({name})"),
}
GOALS = {
    "fit": Option("Odds ratios", "How each predictor goes with the outcome."),
    "risk_score": Option("Risk score", "A few conditions, each worth small whole points."),
    "scorecard": Option("Scorecard", "Credit points for each band of each predictor."),
}
# Each design's roles, with the question that asks for the column.
DESIGNS = {
    "independent": Option("Each row is a separate case", {}),
    "matched": Option("Cases are matched with controls", {"matched": "Matched set"}),
    "clustered": Option("Rows come in clusters: allow for it", {"cluster": "Cluster"}),
    "gee": Option("The same cases are measured again (GEE)", {"cluster": "Case"}),
    "random": Option("Groups differ: give each a random intercept", {"group": "Group"}),
    "survey": Option(
        "A survey with sampling weights",
        {"weights": "Weight", "strata": "Stratum", "cluster": "Sampling unit"},
    ),
}
OTHER_ROLES = {
    "counts": "Each row stands for this many cases",
    "trials": "The outcome counts events out of",
    "offset": "Offset, added to the log odds",
}
METHODS = {
    "auto": Option("Maximum likelihood (Firth's if needed)", "auto"),
    "firth": Option("Firth's estimates, for few events", "firth"),
    "ridge": Option("Ridge penalty, to shrink", om.Ridge()),
    "lasso": Option("Lasso penalty, to select", om.Lasso()),
}
_FUNCTIONS: dict[str, Callable[..., om.Model]] = {
    "fit": om.fit,
    "find_conditions": om.find_conditions,
    "risk_score": om.risk_score,
    "scorecard": om.scorecard,
}
_ARGUMENT_WORDS = {
    "family": "an outcome of more than two levels",
    "matched": "matched sets",
    "cluster": "clusters",
    "strata": "a survey's strata",
    "impute": "imputed gaps",
    "method": "another method of estimation",
    "offset": "an offset",
}


def forms_of(variable: Variable) -> list[str]:
    """The forms that suit a column, the usual one first."""
    if variable.kind == Kind.DATE:
        return ["year", "days"]
    if not variable.is_measurement:
        if variable.is_number and variable.levels not in (["0", "1"], []):
            return ["category"]
        return ["plain", "lower"] if variable.problem and variable.counts else ["plain"]
    if variable.is_category:
        return ["category", "line", "threshold", "found"]
    return ["line", "curve", "quartiles", "threshold", "found", "category"]


def term(name: str, predictor: Predictor) -> str:
    pattern: str = FORMS[predictor.form].meaning
    return pattern.format(name=quoted_name(name), threshold=number_label(predictor.threshold))


def searched_columns(recipe: Recipe) -> list[str]:
    if recipe.goal != "fit" or recipe.typed:
        return []
    return [name for name, each in recipe.predictors.items() if each.form == "found"]


def formula_of(recipe: Recipe) -> str:
    if recipe.typed or recipe.outcome is None:
        return recipe.typed or ""
    terms, searching = {}, bool(searched_columns(recipe))
    for name, predictor in recipe.predictors.items():
        terms[name] = term(name, predictor)
        if recipe.goal != "fit" and predictor.form not in ("year", "days", "lower"):
            terms[name] = quoted_name(name)
        elif searching and predictor.form != "found":
            # A search takes every bare column, so the others are wrapped to stay as they are.
            if predictor.form in ("line", "year", "days"):
                terms[name] = f"I({terms[name]})"
            elif predictor.form in ("plain", "lower"):
                terms[name] = f"C({terms[name]})"
    right = list(terms.values())
    if recipe.goal == "fit":
        right += [f"{terms[first]}:{terms[second]}" for first, second in recipe.interactions]
    if group := recipe.roles.get("group"):
        right.append(f"(1 | {quoted_name(group)})")
    return f"{quoted_name(recipe.outcome)} ~ {' + '.join(right)}"


def fit_recipe(recipe: Recipe, data: Dataset) -> om.Model:
    if not recipe.typed and recipe.outcome is None:
        raise om.OddsmithError("Choose the outcome first.")
    if not recipe.typed and not recipe.predictors:
        raise om.OddsmithError("Tick at least one predictor.")
    needed = DESIGNS[recipe.design].meaning
    if needed and not needed.keys() & recipe.roles.keys():
        words = next(iter(needed.values()))
        raise om.OddsmithError(f"Under Study design, choose the column for '{words}'.")
    formula = formula_of(recipe)
    arguments, searched = _arguments(recipe, formula, data), searched_columns(recipe)
    if searched:
        arguments |= {"max_conditions": len(searched), "alpha": 1 if len(searched) == 1 else 0.05}
    function = _FUNCTIONS["find_conditions" if searched else recipe.goal]
    for name in arguments:
        if name not in signature(function).parameters:
            subject = "A search" if searched else f"A {GOALS[recipe.goal].words.lower()}"
            raise om.OddsmithError(
                f"{subject} cannot allow for {_ARGUMENT_WORDS.get(name, name)}. "
                "Change that, or ask for odds ratios with no threshold found by search."
            )
    return function(formula, data.source, **arguments)


def _arguments(recipe: Recipe, formula: str, data: Dataset) -> dict[str, Any]:
    parsed = parse_formula(formula, random_intercept=True)
    if "group" in recipe.roles and parsed.group is None:
        raise om.OddsmithError(
            f"Add + (1 | {quoted_name(recipe.roles['group'])}) to the formula, "
            "or change the study design."
        )
    arguments: dict[str, Any] = {
        "family": None,
        **{role: name for role, name in recipe.roles.items() if role != "group"},
        "correlation": "exchangeable" if recipe.design == "gee" else None,
        "impute": recipe.impute,
        "subset": recipe.subset,
        "method": None if recipe.method == "auto" else METHODS[recipe.method].meaning,
    }
    used = {data[name].name for name in columns_in(parsed.right)}
    if any(isinstance(node, Dot) for node in walk(parsed.right)):
        used = data.variables.keys() - {recipe.outcome, *recipe.roles.values()}
    categories = {x for x in used if not data[x].is_number or f"C({quoted_name(x)})" in formula}
    # A typed formula may state an outcome of its own, to which the chosen event does not apply.
    if isinstance(parsed.outcome, Name) and data[parsed.outcome.name].name == recipe.outcome:
        if recipe.family != "binary":
            arguments["family"] = recipe.family
        elif "trials" not in recipe.roles:
            arguments["event"] = recipe.event
        if recipe.family == "ordinal":
            arguments["order"] = recipe.order
        elif recipe.family == "multinomial":
            categories.add(recipe.outcome)
    if recipe.goal == "fit":
        arguments["reference"] = {x: y for x, y in recipe.reference.items() if x in categories}
    return {name: value for name, value in arguments.items() if value}
