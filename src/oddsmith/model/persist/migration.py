"""Model files of format 1, rewritten as the current format."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from oddsmith.design.plan import term_text
from oddsmith.formula.tree import Name, columns_in, unparse
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import KnownOdds, Penalty
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.model.spec import Function, ModelSpec, ObjectSpec

Document = dict[str, Any]

# Within `statistics` and `origin`: each key of format 1, and its name since.
_RENAMED_KEYS = {
    "asked": "requested_method",
    "freedom": "effective_df",
    "family": "multiplicity",
    "excess": "bartlett_factor",
    "lowest": "threshold_lower",
    "highest": "threshold_upper",
    "at_zero": "log_odds_at_zero",
    "per_point": "log_odds_per_point",
    "yes": "event_weights",
    "no": "non_event_weights",
}


def from_version_1(old: Document) -> Document:
    """Format 1 held only binary models, and told their origin by which of three keys was set."""
    kinds = {"penalty": "penalty", "search": "searched", "points": "points"}
    origins = [(kind, old[key]) for kind, key in kinds.items() if old[key] is not None]
    if len(origins) > 1:
        raise ValueError("it is of two kinds of model at once")
    statistics = old["evidence"]
    kind, details = origins[0] if origins else ("prespecified" if statistics else "known odds", {})
    unchanged = ("format", "outcome", "columns", "labels", "factors", "terms", "intercept")
    new = {key: old[key] for key in (*unchanged, "warnings", "notes")} | {
        "version": 2,
        "family": "binary",
        "spec": {},  # `version_1_spec` needs the restored model.
        "special": old["options"],
        "parameters": [
            {
                "name": name,
                "role": "intercept" if old["intercept"] and at == 0 else "slope",
                "equation": None,
                "estimate": estimate,
            }
            for at, (name, estimate) in enumerate(old["coefficients"].items())
        ],
        "aliases": [
            {"column": x["column"], "null_vector": x["repeats"], "tolerance": x["slack"]}
            for x in old["aliases"]
        ],
        "covariance": {
            "kind": "none" if old["cov"] is None else statistics["errors"],
            "triangle": old["cov"],
            "df": None,
            "clusters": statistics["clusters"] if statistics else 0,
            "root": old.get("root"),
        },
        "statistics": statistics,
        "origin": {"kind": kind, "details": details},
        "intervals": [] if old["limits"] is None else [old["limits"]],
        "seen_levels": old.get("seen", {}),
        "missing_codes": old.get("missing", {}),
        "scales": old.get("scales", {}),
        "ranges": old.get("ranges", {}),
    }
    return _with_keys_renamed(new, _RENAMED_KEYS)


def _with_keys_renamed(document: Document, names: dict[str, str]) -> Document:
    """The document with these keys renamed, at any depth within `statistics` and `origin`."""

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {names.get(key, key): renamed(each) for key, each in value.items()}
        return list(map(renamed, value)) if isinstance(value, list | tuple) else value

    return document | {key: renamed(document[key]) for key in ("statistics", "origin")}


def version_1_spec(model: FittedModel) -> ModelSpec:
    """Format 1 saved no spec. This is as much of the call as the model itself shows."""
    design, origin = model.design, model.origin
    if isinstance(origin, KnownOdds):
        return _known_odds_spec(model)
    special, method = design.plan.special, model.statistics.requested_method
    robust = model.covariance.kind == "robust" and special.weights is None
    if isinstance(origin, Points | SearchRecord):
        function: Function = "find_conditions"
        settings = {}
        if isinstance(origin, Points):
            function = "scorecard" if origin.scaling else "risk_score"
            settings = asdict(origin.scaling) if origin.scaling else {}
        return ModelSpec(
            function=function,
            formula=_search_formula(model),
            special=special,
            robust=robust,
            settings=settings,
            incomplete=True,
        )
    estimator: str | ObjectSpec = method
    if isinstance(origin, Penalty):
        estimator = _penalty_spec(origin)
    elif model.method == "gradient ascent":
        estimator = ObjectSpec("GradientAscent")
    return ModelSpec(
        formula=design.formula,
        reference={x.name: x.levels[x.reference] for x in design.factors if x.reference},
        method=estimator,
        special=special,
        robust=robust,
        incomplete=model.method == "gradient ascent",
    )


def _known_odds_spec(model: FittedModel) -> ModelSpec:
    # 15 digits undo the rounding of exp(log(x)).
    baseline, *ratios = (json.loads(f"{each:.15g}") for each in np.exp(model.coefficients))
    design, by_term = model.design, {}
    for term, ratio in zip(design.terms, ratios, strict=True):
        nodes = [design.factors[at].node for at in term.factors]
        key = ":".join(map(term_text, nodes)) if nodes[1:] else unparse(nodes[0], backticks=True)
        by_term[key] = ratio
    return ModelSpec(function="from_odds", settings={"baseline": baseline, "odds_ratios": by_term})


def _penalty_spec(penalty: Penalty) -> ObjectSpec:
    name = {0.0: "Ridge", 1.0: "Lasso"}.get(penalty.mix, "ElasticNet")
    arguments: Document = {"strength": penalty.strength}
    if penalty.folds:
        arguments = {"folds": penalty.folds, "seed": penalty.seed}
    if not penalty.standardize:
        arguments["standardize"] = False
    if name == "ElasticNet":
        arguments["mix"] = penalty.mix
    return ObjectSpec(name, arguments)


def _search_formula(model: FittedModel) -> str:
    """The terms that were not searched, then every other column that was read."""
    design, plan = model.design, model.design.plan
    if plan.outcome is None:
        raise ValueError("it has no outcome")
    kept = []
    if isinstance(model.origin, SearchRecord):
        found = {each.name for each in model.origin.conditions}
        terms = (term for term in design.terms if term.name not in found)
        kept = [[design.factors[at].node for at in term.factors] for term in terms]
    nodes = [plan.outcome.node, *(node for term in kept for node in term)]
    taken = {name for node in nodes for name in columns_in(node)} | {*plan.special.given.values()}
    right = [":".join(map(term_text, term)) for term in kept]
    right += [term_text(Name(name)) for name in plan.kinds if name not in taken]
    return f"{term_text(plan.outcome.node)} ~ {' + '.join(right)}"
