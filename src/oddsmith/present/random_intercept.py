"""A random intercept, in words."""

from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import Format, TableData
from oddsmith.design.design import INTERCEPT
from oddsmith.model.model import FittedModel
from oddsmith.present.formatting import cell_limits, p_phrase


def groups_phrase(model: FittedModel) -> str:
    assert model.random_effects is not None
    n = model.random_effects.n
    sizes = f"{min(n):,.0f} to " * (min(n) < max(n)) + pluralize(max(n), "observation")
    return f"{pluralize(len(n), 'group')} by {model.design.plan.special.group}, of {sizes}"


def conditional_sentence(model: FittedModel) -> str:
    return (
        f"These odds ratios are conditional on the group: each compares cases in the same "
        f"{model.design.plan.special.group}, or in two with the same intercept. Odds ratios "
        "averaged over the groups are nearer to 1."
    )


def method_sentences(model: FittedModel) -> list[str]:
    """None for a model with no random intercept."""
    if (effects := model.random_effects) is None:
        return []
    names = [model.layout.names[at] for at in effects.group_level]
    sentences = [
        "The normally distributed intercepts were integrated out by adaptive Gauss-Hermite "
        f"quadrature with {effects.points} points."
    ]
    if terms := join_words(name for name in names if name != INTERCEPT):
        sentences.append(
            f"Intervals and tests of terms that are constant within groups ({terms}) use "
            f"{pluralize(effects.df, 'degree')} of freedom, and allow for the downward "
            "bias of the SD."
        )
    return sentences


def variation_sentence(components: TableData, level: float) -> str:
    sd, icc, median = (
        cell_limits(components, ("estimate", "lower", "upper"), row, Format.NUMBER)
        for row in range(3)
    )
    return (
        f"The SD of the groups' intercepts is {sd[0]} ({100 * level:.6g}% CI {sd[1]} to {sd[2]}; "
        f"{p_phrase(components.columns['p'][0])}), which is an intraclass correlation of {icc[0]} "
        f"and a median odds ratio of {median[0]}."
    )
