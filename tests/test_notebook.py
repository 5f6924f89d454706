"""What a real Jupyter kernel displays."""

import pytest
from jupyter_client.manager import start_new_kernel

from answers import IRIS_FILE


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and gives the content of each output. An error or a warning fails the test."""
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setenv("JUPYTER_DATA_DIR", str(folder))
        manager, client = start_new_kernel(cwd=str(folder))

    def run(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
        printed = [x["content"] for x in messages if x["msg_type"] in ("error", "stream")]
        # A slow machine draws the progress bar, which never ends a line.
        assert [x for x in printed if "\n" in x.get("text", "\n")] == []
        return [x["content"]["data"] for x in messages if "data" in x["content"]]

    try:
        run(f"import oddsmith as om; iris = {str(IRIS_FILE)!r}")
        run("model = om.fit('(species == \"virginica\") ~ sepal_length', iris)")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("model.plot.forest()", 1),
        ("model.plot.roc();", 1),
        ("figure = model.plot.roc()", 1),
        ("display(model.plot.roc())", 1),
        ("model.plot.roc()\nmodel.plot.forest()", 2),
        ("from matplotlib import pyplot\nmodel.plot.roc(ax=pyplot.subplots()[1])", 1),
        ("model.report('report.html')", 0),
        ("model.plot.roc()", 1),
    ],
)
def test_each_plot_shows_once(cell, code, count):
    assert ["image/png" in output for output in cell(code)] == [True] * count


@pytest.mark.parametrize(
    "model", ["model", "om.risk_score('(species == \"virginica\") ~ sepal_length', iris)"]
)
def test_a_summary_shows_as_text(cell, model):
    (output,) = cell(f"{model}.summary()")
    assert len(output["text/plain"].splitlines()) > 5
    assert "\\n" not in output["text/plain"]


def test_a_table_shows_as_html(cell):
    (output,) = cell("model.odds_ratios()")
    assert "<table" in output["text/html"]
