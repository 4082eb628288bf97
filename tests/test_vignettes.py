"""Every vignette runs, and the claims that its hidden cells assert still hold."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
VIGNETTES = ROOT / "vignettes"
PYTHON = sorted(path.stem for path in VIGNETTES.glob("*.py") if path.stem != "render")
R = sorted(path.stem for path in ROOT.glob("rbridge/vignettes/*.Rmd"))


def render(name, folder, environment=None):
    command = [sys.executable, VIGNETTES / "render.py", name, "--output", folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    check_page(folder / f"{name}.md")


def check_page(page):
    text = page.read_text(encoding="utf-8")
    assert text.startswith("# ")
    assert not re.search(r"assert |stopifnot|Markdown\(", text), "a hidden cell shows"
    assert not re.search(r"(?<![\w.)/])/\w+/\w|\.py:\d", text), "a file path shows"
    figures = re.findall(r"!\[.+?\]\((.+?)\)", text)
    assert figures
    assert all(0 < (page.parent / figure).stat().st_size < 100_000 for figure in figures)


@pytest.mark.parametrize("name", PYTHON)
def test_a_python_vignette_runs(name, tmp_path):
    render(name, tmp_path)


@pytest.mark.r
@pytest.mark.parametrize("name", R)
def test_an_r_vignette_runs_on_this_checkout(name, tmp_path, r_environment):
    render(name, tmp_path, r_environment)


@pytest.mark.parametrize("name", PYTHON + R)
def test_the_rendered_form_is_there_and_listed(name):
    check_page(VIGNETTES / f"{name}.md")
    assert f"({name}.md)" in (VIGNETTES / "README.md").read_text(encoding="utf-8")
