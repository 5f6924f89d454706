from inspect import signature

import pytest

import oddsmith as om
from oddsmith.api.report.call import SETTING_DEFAULTS
from oddsmith.model.spec import ModelSpec


@pytest.mark.parametrize("function", ["fit", "find_conditions", "risk_score", "scorecard"])
def test_the_report_knows_each_default(function):
    known = ModelSpec().arguments | SETTING_DEFAULTS.get(function, {})
    for name, parameter in signature(getattr(om, function)).parameters.items():
        if parameter.default is not parameter.empty:
            assert known.get(name) in (parameter.default, {}), name
