"""The rpy2 bridge. The R package has its own tests, in rbridge/tests."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pycqr
import pycqr.r

R_FRAME = """data.frame(
    number = c(1.5, NA, -2), count = c(1L, NA, 3L), flag = c(TRUE, NA, FALSE),
    text = c("größe", NA, "NA"), group = factor(c("b", NA, "a"), c("z", "b", "a")),
    grade = ordered(c("low", "high", NA), c("low", "high")),
    day = as.Date(c("1969-07-20", NA, "2400-02-29")),
    moment = as.POSIXct(c("2021-03-01 09:30:00.25", NA, "2021-08-01 00:00:00"), "Europe/Paris"),
    span = as.difftime(c(90, NA, 0), units = "secs"), row.names = c("p", "q", "r")
)"""


@pytest.fixture(scope="module")
def r():
    from rpy2 import robjects

    return robjects.r


@pytest.fixture(scope="module")
def library(r, r_library):
    r("function(folder) .libPaths(c(folder, .libPaths()))")(str(r_library))
    return r_library


@pytest.fixture(scope="module")
def engel():
    return pycqr.datasets.load("engel")


@pytest.fixture(scope="module")
def fit(engel):
    source = engel.source.assign(foodexp=engel.source["foodexp"].mask(engel.source.index == 3))
    weights = np.sqrt(source["income"])
    return pycqr.cqr(engel.formula, source, tau=[0.25, 0.5], weights=weights, method="linear")


def run_python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_without_rpy2_the_package_works_and_the_bridge_says_what_to_install():
    printed = run_python(
        "import sys; sys.modules['rpy2'] = None\n"
        "import pycqr\n"
        "engel = pycqr.datasets.load('engel')\n"
        "print(pycqr.cqr(engel.formula, engel.source, method='linear').nobs)\n"
        "try: pycqr.r.rq(engel.formula, engel.source)\n"
        "except ImportError as error: print(error)"
    )
    assert printed.startswith("157\n")
    assert "pip install rpy2" in printed


@pytest.mark.r
def test_an_r_frame_keeps_its_missing_values_factors_and_dates(r):
    frame = pycqr.r.from_r(r(R_FRAME))
    assert frame.index.tolist() == ["p", "q", "r"]
    assert frame.drop(columns="grade").loc["q"].isna().all()
    assert frame.drop(columns="grade").loc[["p", "r"]].notna().all(axis=None)
    assert frame["count"].dtype == "Int64"
    assert frame["text"].dropna().tolist() == ["größe", "NA"]
    assert frame["group"].cat.categories.tolist() == ["z", "b", "a"]
    assert frame["grade"].cat.ordered
    assert frame["day"]["r"] == pd.Timestamp("2400-02-29")
    assert frame["moment"]["p"] == pd.Timestamp("2021-03-01 09:30:00.25", tz="Europe/Paris")
    assert frame["span"]["p"] == pd.Timedelta(seconds=90)


@pytest.mark.r
@pytest.mark.parametrize("source", [R_FRAME, f"{R_FRAME}[1, ]", "iris", "airquality[9:5, ]"])
def test_an_r_frame_comes_back_identical(r, source):
    frame = r(source)
    assert r["identical"](pycqr.r.to_r(pycqr.r.from_r(frame)), frame)[0]


@pytest.mark.r
@pytest.mark.parametrize("rows", [slice(None), slice(0)])
def test_a_pandas_frame_comes_back_equal(rows):
    frame = pd.DataFrame(
        {
            "a b": [0.5, np.nan],
            "whole": pd.array([None, 7], dtype="Int64"),
            "flag": [True, False],
            "text": ["x", None],
            "group": pd.Categorical(["b", None], ["c", "b"]),
            "day": pd.to_datetime(["2020-01-31", None]).as_unit("us"),
        }
    )[rows]
    kinds = {} if len(frame) else {"whole": "int64"}  # nullable only where there is an NA
    pd.testing.assert_frame_equal(pycqr.r.from_r(pycqr.r.to_r(frame)), frame.astype(kinds))


@pytest.mark.r
def test_cqr_takes_r_frames(r):
    air = r("transform(airquality, Month = factor(month.abb[Month], month.abb[5:9]))")
    ours = pycqr.cqr("Ozone ~ Solar.R + Month", air, tau=0.37, method="linear")
    theirs = pycqr.r.rq("Ozone ~ Solar.R + Month", air, tau=0.37)
    assert ours.nobs == 111
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-7)
    np.testing.assert_allclose(ours.predict(air), theirs.predict(air), rtol=1e-7)
    with pytest.raises(pycqr.InputError, match="R data frame"):
        pycqr.cqr("y ~ x", r("1:3"))


@pytest.mark.r
def test_a_code_that_r_calls_missing_is_missing(r):
    frame = r("""data.frame(
        number = haven::labelled_spss(c(1, 99, 3), na_values = 99),
        count = haven::labelled_spss(c(1L, -8L, 3L), na_range = c(-9L, -1L)),
        text = haven::labelled_spss(c("a", "?", "b"), na_values = "?")
    )""")
    found = pycqr.r.from_r(frame)
    assert found.isna().to_numpy().tolist() == [[False] * 3, [True] * 3, [False] * 3]
    assert found.iloc[2].tolist() == [3, 3, "b"]


@pytest.mark.r
def test_rq_takes_the_rows_and_weights_of_a_fit(engel, fit):
    theirs = pycqr.r.rq(engel.formula, engel.source, tau=fit.tau, weights=fit)
    assert theirs.params.index.tolist() == ["(Intercept)", "income"]
    np.testing.assert_allclose(theirs.params, fit.params, rtol=1e-7)
    errors = fit.params_table(se="nid")["std_error"].to_numpy()
    np.testing.assert_allclose(theirs.std_errors("nid").to_numpy().ravel(), errors, rtol=0.01)
    with pytest.raises(pycqr.InputError, match="frame that it was fitted to"):
        pycqr.r.rq(engel.formula, engel.source[::-1], weights=fit)


@pytest.mark.r
def test_rs_errors_and_warnings_arrive_as_ours(r, engel):
    r("outside <- seq_len(157)")
    with pytest.raises(pycqr.InputError, match="'outside' not found"):
        pycqr.r.rq("foodexp ~ outside", engel.source)
    with pytest.warns(pycqr.DataWarning, match="nonunique"):
        pycqr.r.rq("y ~ 1", {"y": [1.0, 2.0, 3.0, 4.0]})


@pytest.mark.r
def test_quantreg_can_be_the_baseline(fit):
    theirs = fit.compare(baseline=pycqr.r.RQ, quiet=True)
    assert "linear, unweighted (quantreg)" in theirs["model"].tolist()
    ours = fit.compare(baseline="exact", quiet=True)
    np.testing.assert_allclose(theirs["loss"], ours["loss"], rtol=1e-4)


@pytest.mark.r
def test_r_summarises_plots_and_predicts_from_a_python_fit(r, library, engel, fit, tmp_path):
    handed, target = pycqr.r.to_r(fit), pycqr.r.to_r(engel.target)
    np.testing.assert_array_equal(np.asarray(r["predict"](handed, target)), fit.predict(target))
    printed = r("function(fit) capture.output(summary(fit))")(handed)
    assert {"tau: 0.25", "Held-out fit and calibration:"} <= set(printed)
    draw = r("""function(fit, path) {
        pdf(path, compress = FALSE, useKerning = FALSE)
        on.exit(dev.off())
        plot(summary(fit))
        plot(fit, "fit")
    }""")
    draw(handed, str(tmp_path / "plots.pdf"))
    assert b"(income) Tj" in (tmp_path / "plots.pdf").read_bytes()
    assert not r("isNamespaceLoaded('reticulate')")[0]


@pytest.mark.r
def test_the_r_package_fits_inside_rpy2(r, library):
    pycqr.r.connect()
    agree = r("""{
        formula <- Ozone ~ poly(Wind, 2) + factor(Month)
        ours <- pycqr::cqr(formula, 0.37, airquality, method = "br")
        isTRUE(all.equal(coef(ours), coef(quantreg::rq(formula, 0.37, airquality))))
    }""")
    assert agree[0]


@pytest.mark.r
def test_a_handed_network_outlives_python_which_exits(library, tmp_path):
    path = str(tmp_path / "fit.rds")
    wanted = run_python(
        "import os, pycqr\n"
        "from rpy2.robjects import r\n"
        "engel = pycqr.datasets.load('engel')\n"
        "brief = pycqr.Control(steps=20)\n"
        "fit = pycqr.cqr('foodexp ~ np.log(income)', engel.source, control=brief)\n"
        "handed = pycqr.r.to_r(fit)\n"
        "r['saveRDS'](handed, os.environ['FIT'])\n"
        "print(r['predict'](handed, r('data.frame(income = 900)'))[0])",
        FIT=path,
        R_LIBS=str(library),
    )
    script = "library(pycqr); cat(predict(readRDS(Sys.getenv('FIT')), data.frame(income = 900)))"
    environment = {**os.environ, "FIT": path, "R_LIBS": str(library)}
    found = subprocess.check_output(["Rscript", "-e", script], env=environment, text=True)
    assert float(found) == pytest.approx(float(wanted), rel=1e-6)
