"""Docstring examples run in a scratch folder that holds `examples/`."""

import shutil

import matplotlib
import pytest
from matplotlib import pyplot

import oddsmith as om

matplotlib.use("agg")

IRIS = "(species == 'virginica') ~ (petal_length >= 5) + (petal_width >= 1.7)"


@pytest.fixture
def in_scratch(request, tmp_path, monkeypatch):
    shutil.copytree(request.config.rootpath / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _docstring_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("in_scratch")
        doctest_namespace.update(om=om, iris_model=om.fit(IRIS, "examples/iris.csv"))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
