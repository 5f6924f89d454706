"""Older model files, rewritten as the current format before they are checked."""

from typing import Any

Document = dict[str, Any]


def from_version_1(old: Document) -> Document:
    """Version 1 held only binary models, and told their origin by which of three keys was set."""
    new: Document = old | {"version": 2, "family": "binary", "ranges": {}, "scales": {}}
    evidence, cov, root, limits = (new.pop(key) for key in ("evidence", "cov", "root", "limits"))
    origins = {
        kind: found
        for kind, key in (("penalty", "penalty"), ("search", "searched"), ("points", "points"))
        if (found := new.pop(key)) is not None
    }
    if len(origins) > 1:
        raise ValueError("it is of two kinds of model at once")
    kind, details = next(iter(origins.items()), ("prespecified" if evidence else "known odds", {}))
    statistics = dict(evidence or {"errors": "none", "clusters": 0})
    errors, clusters = statistics.pop("errors"), statistics.pop("clusters")
    return new | {
        "special": new.pop("options"),
        "origin": {"kind": kind, "details": details},
        "statistics": statistics if evidence else None,
        "parameters": _parameters(new.pop("coefficients"), old["intercept"]),
        "covariance": {
            "kind": "none" if cov is None else errors,
            "triangle": cov,
            "df": None,
            "clusters": clusters,
            "root": root,
        },
        "intervals": [] if limits is None else [limits],
    }


def _parameters(coefficients: Document, intercept: bool) -> list[Document]:
    return [
        {
            "name": name,
            "role": "intercept" if intercept and at == 0 else "slope",
            "equation": None,
            "estimate": estimate,
        }
        for at, (name, estimate) in enumerate(coefficients.items())
    ]
