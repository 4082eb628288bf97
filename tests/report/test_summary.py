"""The repr and the summary: what they say, in each form, and that it survives saving."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.report import numbers

pytestmark = [
    pytest.mark.filterwarnings("ignore::pycqr.OverlapWarning"),
    pytest.mark.filterwarnings("ignore::pycqr.ConvergenceWarning"),
]
QUICK = pycqr.Control(steps=150)


def rows(n, centre=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(centre, centre + 2, n)
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=n), "g": rng.choice(["a", "b"], n)})
    return frame.assign(y=5 + 2 * x + rng.normal(size=n) / 2, w=np.exp(x), family=np.arange(n) // 4)


def prose(thing):
    return " ".join(str(thing).split())


@pytest.fixture(scope="module")
def fits():
    source, target = rows(400), rows(200, 0.4, seed=1)
    holed = source.copy()
    holed.loc[:2, "y"] = np.nan
    holed.loc[10:14, "z"] = np.nan
    holed.loc[20:21, "w"] = 0
    design = {"survey_weights": "w", "cluster": "family"}
    net = pycqr.cqr("y ~ x + z + g", holed, target=target, tau=[0.2, 0.8], control=QUICK, **design)
    return {
        "net": net,
        "recalibrated": net.recalibrate(target),
        "paper": pycqr.cqr("y ~ x", source, method="paper", control=QUICK),
        "linear": pycqr.cqr("np.log(y) ~ x + g", source, method="linear", tau=[0.25, 0.5, 0.75]),
        "known": pycqr.cqr("y ~ x", source, method="linear", weights="w"),
        "constant": pycqr.cqr("y ~ 1", source, target=target, tau=[0.25, 0.75]),
    }


@pytest.mark.parametrize("name", ["net", "recalibrated", "paper", "linear", "known", "constant"])
def test_a_fit_saved_without_its_data_prints_the_same(fits, name, tmp_path):
    fit = fits[name]
    before, summary = repr(fit), fit.summary()
    fit.save(tmp_path / "fit")
    loaded = pycqr.load(tmp_path / "fit")
    assert repr(loaded) == repr(fit) == before
    assert str(loaded.summary()) == repr(summary) == summary.as_text()
    assert loaded.summary()._repr_html_() == summary.as_html()
    assert loaded.summary().as_latex() == summary.as_latex()
    assert not re.search(r"\bnan\b", summary.as_text())


def test_every_row_is_accounted_for(fits):
    summary = fits["net"].summary()
    counts, *others = summary.facts["Source rows"].split("; ")
    for part in ("395 of 400", "3 with a missing response", "2 with zero weight"):
        assert part in counts
    assert others == ["5 with missing covariates filled in", "100 clusters", "design weights"]
    assert summary.samples.set_index("sample")["used"].to_dict() == {"source": 395, "target": 200}
    assert "cluster-robust" in summary.facts["Std errors"]


def test_the_shift_and_the_temper_are_reported(fits):
    fit = fits["net"]
    summary, beyond = fit.summary(), fit.shift.unsupported
    assert summary.shift["unsupported"] == beyond.mean() > 0.1
    assert f"({beyond.mean():.1%}), outside the source in x" in summary.facts["Unsupported"]
    for text in (prose(summary), prose(fit)):
        assert "temper 0 (trained unweighted" in text
        assert f"{fit.shift.ess:,.0f} rows" in text


def test_without_covariates_nothing_is_claimed_about_the_target(fits):
    text = prose(fits["constant"].summary())
    assert "no covariates" in text
    assert "describe the source" in text


def test_the_printed_numbers_are_the_fit_s(fits):
    fit = fits["linear"]
    summary = fit.summary(level=0.9, se="nid")
    expected = fit.params_table(level=0.9, se="nid")
    pd.testing.assert_frame_equal(summary.effects, expected)
    pd.testing.assert_frame_equal(summary.equality, fit.equality_test(se="nid"))
    block = summary.as_text().split("Coefficients at tau = 0.5")[1].splitlines()
    assert "90% low" in block[2]
    printed = next(line.split()[1:5] for line in block if line.startswith("x "))
    row = expected.query("term == 'x' and tau == 0.5").iloc[0]
    wanted = row[["estimate", "std_error", "conf_low", "conf_high"]].tolist()
    assert list(map(float, printed)) == pytest.approx(wanted, abs=row["std_error"] / 100)
    assert fits["known"].summary().equality is None


def test_notes_appear_only_where_they_apply(fits):
    assert "on the scale of np.log(y)" in prose(fits["linear"].summary())
    assert "recalibrated on labelled" in prose(fits["recalibrated"].summary())
    assert not re.search("transformed|recalibrated|Marked", str(fits["net"].summary()))


def test_flagged_effects_and_unlisted_levels_are_explained():
    source = rows(400).assign(k=1.0, g=[f"g{i % 55}" for i in range(400)])
    source["y"] = np.maximum(source["y"] - 8, 0)
    summary = pycqr.cqr("y ~ x + k + g", source, tau=0.2, control=QUICK).summary()
    for note in ("Marked 'point mass'", "Marked 'aliased'", "g has 55 levels"):
        assert note in prose(summary)
    assert re.search(r"^x +\S+ +point mass$", str(summary), re.MULTILINE)
    assert re.search(r"^k +aliased$", str(summary), re.MULTILINE)


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (1.23456, 0.0456, ["1.2346", "0.0456"]),
        (1.23456e-8, 4.56e-10, ["1.2346e-08", "4.56e-10"]),
        (1.23456e9, 4.56e7, ["1.2346e+09", "4.56e+07"]),
        (1e9 + 3.21, 1.5, ["1000000003.21", "1.50"]),
        (-1e-9, 1.0, ["0.00", "1.00"]),
        (2.5, np.nan, ["2.50", ""]),
        (0.0, 0.0, ["0", "0"]),
    ],
)
def test_numbers_keep_the_digits_that_their_error_supports(value, error, expected):
    assert numbers.measured([value, error], error) == expected


def test_users_text_stays_text():
    name, level = "<b>a_$&größe", "\\input{x} 5% #^~"
    source = rows(100).rename(columns={"x": name}).replace({"g": {"b": level, "a": "A"}})
    summary = pycqr.cqr(f"y ~ `{name}` + g", source, method="linear").summary()
    assert name in summary.as_text()
    page = ElementTree.fromstring(summary.as_html())
    assert {name, f"g[T.{level}]"} <= {cell.text for cell in page.iter("td")}
    latex = summary.as_latex()
    assert r"\textless{}b\textgreater{}a\_\$\&größe & $" in latex
    assert r"\textbackslash{}input\{x\} 5\% \#\textasciicircum{}\textasciitilde{}" in latex
    assert not re.search(r"(?<!\\)[%#_]", latex)


def test_the_repr_starts_no_work():
    fit = pycqr.cqr("y ~ x", rows(100), target=rows(50, seed=1), weights="w", method="linear")
    computed = set(fit._fit.memo)
    assert "known (w)" in repr(fit)
    assert set(fit._fit.memo) == computed


def test_a_linear_summary_loads_no_heavy_package():
    script = """
import sys, pycqr
data = pycqr.datasets.load("engel")
fit = pycqr.cqr(data.formula, data.source, method="linear", tau=[0.25, 0.75])
repr(fit), str(fit.summary()), fit.summary().as_html(), fit.summary().as_latex()
print(sorted({"torch", "matplotlib", "sklearn", "rpy2"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
