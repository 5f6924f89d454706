"""Without an extra, the rest works, and the error names what `pyproject.toml` asks for."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
FIT = "om.fit('y ~ x', {'x': [1, 2, 3, 4], 'y': [0, 1, 0, 1]}, method=om.Lasso())"
APP = "from oddsmith.cli import main; main(['app', '--no-browser'])"


@pytest.mark.parametrize(
    ("extra", "setting", "use"),
    [
        ("app", "sys.modules['starlette'] = None", APP),
        ("sklearn", "sys.modules['sklearn'] = None", "import oddsmith.sklearn"),
        ("sklearn", "import sklearn; sklearn.__version__ = '1.6.1'", "import oddsmith.sklearn"),
    ],
)
def test_the_error_says_what_to_install(extra, setting, use):
    script = f"import sys; {setting}; import oddsmith as om; {FIT}; {use}"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    packages = " ".join(f'"{each}"' for each in PROJECT["project"]["optional-dependencies"][extra])
    assert ended.stderr.strip().endswith(f"pip install {packages}")
    # The name may belong to someone else on a package index.
    assert "oddsmith[" not in ended.stderr
