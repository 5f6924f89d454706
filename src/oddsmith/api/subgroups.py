"""The members that refit a model with other terms: subgroups, and the test for trend."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.inference import inference_for
from oddsmith.api.model_tables import TablesMixin
from oddsmith.api.refit import fit_spec, source_with
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError
from oddsmith.core.progress import track
from oddsmith.formula.tree import Node, columns_in
from oddsmith.io.source import Source
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.spec import ModelSpec, ObjectSpec

if TYPE_CHECKING:
    from oddsmith.analysis.effects.subgroups import SubgroupFit


class SubgroupsMixin(TablesMixin):
    def subgroups(
        self,
        exposure: str,
        by: str | Iterable[str],
        interval: str | None = None,
        level: float = 0.95,
        *,
        overall: bool = False,
        per: Mapping[str, float | str] | str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Table:
        """The exposure's odds ratio in each subgroup, with one p-value for each interaction.

        Each of `by` is a category, a 0/1 column or a condition such as `"age >= 65"`, and need not
        be in the model. The model is fitted again with each in turn, and its product with the
        exposure. `overall` adds the model's own odds ratio. The other options are those of
        `odds_ratios`.

        >>> model = om.fit("(species == 'versicolor') ~ sepal_width", "examples/iris.csv")
        >>> model.subgroups("sepal_width", by="sepal_length >= 6")["n"]
        array([83., 67.])
        """
        from oddsmith.analysis.effects import subgroup_formula as formulas
        from oddsmith.analysis.effects.subgroups import SubgroupFit, naming_design, subgroup_table

        record, design = self._record, self._record.design
        at = formulas.exposure_factor(design, exposure)
        own = self._inference.intervals(interval, level)
        unit = self._odds_ratio_layout(per, None).units.get(at, (1.0, ""))
        if per and not unit[1]:
            raise OddsmithError(
                f"per= gives no unit to the exposure {exposure!r}, and only its odds ratios are "
                "shown. Leave per= out, or name a continuous exposure in it."
            )
        wanted = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
        if not wanted:
            raise OddsmithError("by= is empty. Give a column or a condition, such as ['sex'].")

        def nodes(source: Source) -> list[Node]:
            return [formulas.subgroup_expression(text, record, source.names) for text in wanted]

        spec, source = source_with(self, lambda x: {*chain(*map(columns_in, nodes(x)))})
        categories = dict.fromkeys(formulas.subgroup_category(x, source) for x in nodes(source))
        specs = [
            replace(
                _without_auxiliary(spec, columns_in(each), source),
                formula=formulas.subgroup_formula(record, at, each),
            )
            for each in categories
        ]
        parts = [
            _subgroup_fit(each, source, design.factors[at].node, interval, level)
            for each in track(specs, "Fitting the subgroups", len(specs))
        ]
        if overall:
            parts.insert(0, SubgroupFit(self._rows, self._copies, own, at))
        names = DisplayLabels(naming_design(design, parts), labels)
        return Table(subgroup_table(record, parts, names, unit))

    def trend(
        self, term: str, scores: Iterable[float] | Mapping[object, float] | str | None = None
    ) -> Table:
        """A test for a linear trend in the log odds over a category's ordered levels.

        The model is fitted again with a score in place of the category: 1, 2, 3 and so on. `scores`
        gives others, as a list or by level; or "median", for each range's median value.

        >>> formula = "(species == 'setosa') ~ quantiles(sepal_width, 3)"
        >>> model = om.fit(formula, "examples/iris.csv")
        >>> model.trend("sepal_width")["df"]
        array([1])
        """
        from oddsmith.analysis.effects import trend

        at = trend.ordered_factor(self._record.design, term)
        values = trend.level_scores(self._copies, at, scores)
        models = []
        for copy in self._copies:
            with trend.scored_fit(copy, at, values) as fit:
                if self._pooled is None:
                    return Table(trend.trend_table(fit, at, values, isinstance(scores, str)))
                models.append(fit.model)
        from oddsmith.impute.pooled_fits import pool_models

        pooled = replace(fit, estimate=Estimate(pool_models(models)))
        return Table(trend.trend_table(pooled, at, values, isinstance(scores, str)))


def _subgroup_fit(
    spec: ModelSpec, source: Source, exposure: Node, interval: str | None, level: float
) -> "SubgroupFit":
    from oddsmith.analysis.effects.subgroups import SubgroupFit

    fitted = fit_spec(spec, source)
    fit, copies = (fitted, [fitted]) if isinstance(fitted, Fit) else (fitted.fit, fitted.copies)
    intervals = inference_for(fit.model, fit).intervals(interval, level)
    at = [factor.node for factor in fit.model.design.factors].index(exposure)
    return SubgroupFit(fit, copies, intervals, at, by=0)


def _without_auxiliary(spec: ModelSpec, columns: Collection[str], source: Source) -> ModelSpec:
    """A column that joins the formula is no longer an auxiliary one of the imputation."""
    if not isinstance(spec.impute, ObjectSpec):
        return spec
    joined, settings = set(map(source.resolve_name, columns)), spec.impute.arguments
    given = settings.get("auxiliary") or []
    kept = [
        x
        for x in ([given] if isinstance(given, str) else given)
        if source.resolve_name(x) not in joined
    ]
    return replace(spec, impute=replace(spec.impute, arguments={**settings, "auxiliary": kept}))
