"""Any mix of terms, family and options gives each table, or a clear error."""

from contextlib import suppress
from itertools import product
from random import Random

import pytest

import oddsmith as om
from answers import quietly
from contract.kinds import DATA
from contract.test_members import call, is_drawn
from oddsmith.api.capabilities import CAPABILITIES

TERMS = [
    "spline(x, 4) + flag + group",
    "x + I(x^2) + flag*group",
    "x*flag + group + I(2 * x)",
    "x + flag + group + (site < 4)",
]
FAMILIES = [("y", {}), ("grade", {"family": "ordinal"}), ("grade", {"family": "multinomial"})]
DESIGNS = [{"cluster": "site"}, {"weights": "weight", "cluster": "site"}, {"weights": "weight"}]
METHODS = [{}, {"impute": om.Impute(m=2, cycles=1)}, {"method": "firth"}, {"subset": "x > -2"}]
MIXES = Random(0).sample(list(product(TERMS, FAMILIES, DESIGNS, METHODS)), 24)
WITH_GAPS = DATA.assign(x=DATA.x.mask(DATA.index % 7 == 0))


@pytest.mark.parametrize(("terms", "family", "design", "method"), MIXES)
def test_each_table_is_made_or_refused(terms, family, design, method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome, options = family
    model = quietly(om.fit, f"{outcome} ~ {terms}", WITH_GAPS, **options, **design, **method)
    assert "flag" in str(model)
    for name in CAPABILITIES.keys() - {"curve().nonlinearity"}:
        if model.supports(name) and not is_drawn(name):
            with suppress(om.OddsmithError):
                call(model, name)
    assert om.load("model.json").coef == pytest.approx(model.coef, nan_ok=True)
