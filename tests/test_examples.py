"""The examples in the README and the manual run as they are printed."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pycqr

ROOT = Path(__file__).parents[1]
PAGES = {
    "docs/populations.md": "composition",
    "docs/sites.md": "coverage",
    "docs/statistics.md": "quintile_ratio",
    "docs/surveys.md": "share_below",
    "docs/censoring.md": "not reached",
}


def examples(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def run(command, code, folder, environment=None):
    (folder / "example").write_text(code, encoding="utf-8")
    done = subprocess.run(
        [command, "example"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_a_python_example_prints_a_summary_and_draws(page, tmp_path):
    printed = run(sys.executable, "\n".join(examples(page, "python")), tmp_path)
    assert "Average effects at tau = 0.9" in printed
    assert len(list(tmp_path.glob("process.*"))) == 1


def check_pages(printed):
    for (page, shown), text in zip(PAGES.items(), printed.split("PAGE")[1:], strict=True):
        assert shown in text, page


# The pages share a process, since starting one takes as long as most pages. Each has its own names.
def test_the_pages_run(tmp_path):
    pages = ["\n".join(examples(page, "python")) for page in PAGES]
    code = "\n".join(f"print('PAGE'); exec({x!r}, {{}})" for x in pages)
    check_pages(run(sys.executable, code, tmp_path))


@pytest.mark.r
def test_the_pages_run_in_r(tmp_path, r_environment):
    pages = ["\n".join(["cat('PAGE'); rm(list = ls())", *examples(page, "r")]) for page in PAGES]
    check_pages(run("Rscript", "\n".join(pages), tmp_path, r_environment))


def test_the_scikit_learn_examples_find_that_concrete_needs_the_network(tmp_path):
    code = "\n".join([*examples("docs/scikit-learn.md", "python"), "print(search.best_params_)"])
    assert "'net'" in run(sys.executable, code, tmp_path)


@pytest.mark.r
@pytest.mark.parametrize("page", ["README.md", "docs/r.md"])
def test_an_r_example_prints_a_summary_and_draws(page, tmp_path, r_environment):
    code = "\n".join(x for x in examples(page, "r") if x.startswith("library(pycqr)"))
    assert "Average effects" in run("Rscript", code, tmp_path, r_environment)
    assert (tmp_path / "Rplots.pdf").exists()


@pytest.mark.r
def test_the_bridge_example_prints_an_r_summary(tmp_path, r_environment):
    code = "\n".join(examples("docs/r.md", "python"))
    assert "Coefficients" in run(sys.executable, code, tmp_path, r_environment)


@pytest.mark.filterwarnings("ignore::pycqr.OverlapWarning")
@pytest.mark.parametrize(
    "name", ["cqr", "density_ratio", "margins", "survey", "decompose", "Result"]
)
def test_a_docstrings_example_runs(name):
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner()
    test = parser.get_doctest(getattr(pycqr, name).__doc__, {"pycqr": pycqr}, name, None, 0)
    failed, attempted = runner.run(test)
    assert attempted and not failed
