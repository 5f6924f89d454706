"""The manual's examples run, and print what the manual says that they print."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

import oddsmith as om
from answers import CASES, close, quietly
from oddsmith.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", ROOT / "examples" / "README.md"]


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the heading, if any, of each relative link."""
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, heading


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.usefixtures("in_scratch")
@pytest.mark.parametrize("page", PAGES, ids=name)
def test_examples_run(page, capsys, monkeypatch):
    """A `text` block straight after an example is part of its output."""
    monkeypatch.setenv("COLUMNS", "80")
    namespace, printed, last_end = {}, "", None
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        language, code = block.groups()
        if language == "text" and last_end and not text[last_end : block.start()].strip():
            assert code in printed
        elif language == "python":
            quietly(exec, code, namespace)
        elif language == "sh":
            for command in re.findall(
                r"(?:^|--no-dev )oddsmith (\w+ [^\n]*)", code.replace("\\\n", ""), re.MULTILINE
            ):
                if "examples/" in command:
                    assert main(shlex.split(command, comments=True)) == 0
        printed = capsys.readouterr().out
        last_end = block.end() if language in ("python", "sh") else None


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=name)
def test_every_relative_link_resolves(page):
    broken = [
        f"{target}#{heading}"
        for target, heading in links(page)
        if not target.exists() or (heading and heading not in anchors(target))
    ]
    assert broken == []


def test_the_first_page_leads_to_every_page():
    first = ROOT / "docs" / "README.md"
    linked = {first, *(target for target, _ in links(first))}
    assert [name(page) for page in PAGES[1:] if page not in linked] == []


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    members = [name for name in dir(om.Model) if not name.startswith("_")]
    assert [name for name in [*om.__all__, *members] if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_model_file_page_has_every_key(tmp_path):
    wards = {"ward": list("abcd"), "died": [2, 9, 20, 5], "patients": [40] * 4}
    om.fit("died ~ (1 | ward)", wards, trials="patients").save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text(encoding="utf-8"))
    parts = ("spec", "special", "covariance", "statistics", "random_effects")
    keys = [*saved, *(key for part in parts for key in saved[part])]
    text = prose(ROOT / "docs" / "reference" / "model-file.md")
    assert [key for key in keys if f"`{key}`" not in text] == []


@pytest.mark.parametrize("page", [ROOT / "docs" / "architecture.md", ROOT / "CONTRIBUTING.md"])
def test_the_files_named_for_contributors_exist(page):
    files = [x.as_posix() for top in ("src", "tests") for x in (ROOT / top).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", prose(page))
    assert named
    assert [x for x in named if not any(file.endswith(f"/{x}") for file in files)] == []


@pytest.mark.usefixtures("in_scratch")
def test_the_birthwt_analysis():
    model = runpy.run_path("examples/birthwt.py")["model"]
    assert model.coef == close(CASES["plain_birthwt"]["expected"]["coef"])
    assert Path("table1.docx").exists()
    assert Path("table2.docx").exists()
