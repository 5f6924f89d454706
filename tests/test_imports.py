import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("oddsmith", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "oddsmith.api.plots" in imports["oddsmith.api.model"]
    TopologicalSorter(imports).prepare()  # Its CycleError names the circle.


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(run.stderr.split())


def test_importing_loads_no_library():
    assert not loaded_by("import oddsmith") & {"numpy", "pyarrow", "rich"}


def test_fitting_and_printing_load_no_heavy_library(in_scratch):
    arguments = ["fit", "examples/iris.csv", "(species == 'virginica') ~ (petal_length >= 5)"]
    loaded = loaded_by(f"from oddsmith.cli import main\nassert main({arguments}) == 0")
    assert not loaded & {"matplotlib", "pandas", "scipy.stats", "docx", "oddsmith.search"}


def test_a_report_does_not_load_the_statistics_of_scipy(in_scratch):
    formula = "(species == 'virginica') ~ (petal_length >= 5) + sepal_width"
    loaded = loaded_by(
        f"import oddsmith as om\nom.fit({formula!r}, 'examples/iris.csv').report('r.html')"
    )
    assert "scipy.stats" not in loaded
