"""Which of the options for clustered data and surveys go together."""

from typing import NoReturn

from oddsmith.core.errors import OddsmithError
from oddsmith.model.spec import ModelSpec, ObjectSpec


def check_sampling_options(spec: ModelSpec, family: str = "binary") -> None:
    special = spec.special
    penalised = isinstance(spec.method, ObjectSpec) and spec.method.name != "GradientAscent"
    grouped = family not in ("binary", "multinomial", "ordinal")
    if spec.small_sample not in (True, False):
        _refuse(f"small_sample= is True or False, not {spec.small_sample!r}.")
    if not spec.small_sample and (special.cluster is None or special.strata or penalised):
        _refuse(
            "small_sample=False changes only cluster errors: those of an unpenalised fit with "
            "cluster= and no strata=. Leave it out."
        )
    if special.strata is not None and penalised:
        _refuse(
            "A penalised fit has no standard errors, so strata= has nothing to change. "
            "Leave out one or the other."
        )
    if special.strata is not None and grouped:
        _refuse(
            "strata= names a survey's sampling strata, which cannot be combined with matched sets "
            "or a random intercept. Leave out one or the other."
        )
    if spec.correlation is not None:
        _check_gee(spec, family)


def _check_gee(spec: ModelSpec, family: str) -> None:
    instead = "Leave out correlation=: cluster errors alone are valid whatever the correlation is."
    if spec.correlation != "exchangeable":
        _refuse(f"correlation= takes only 'exchangeable', not {spec.correlation!r}. {instead}")
    if family != "binary":
        _refuse(f"GEE fits only a plain binary model, and this one is {family}. {instead}")
    if spec.special.cluster is None:
        _refuse("correlation= is that within clusters. Name their column with cluster=.")
    if spec.special.is_survey:
        _refuse(f"GEE does not take weights= or strata=. {instead}")
    if spec.method != "auto":
        _refuse("GEE is a method of its own. Leave out method= or correlation=.")


def _refuse(message: str) -> NoReturn:
    raise OddsmithError(message)
