"""A formula means the same in the source, the target and new data, or is refused."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.common.arrays import weighted_quantile
from tests.samples import LEVELS, QUICK, assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant

STATEFUL = ["center(x)", "scale(x)", "poly(x, 2)", "bs(x, df=5)", "cr(x, df=4)", "cc(x, df=4)"]


@pytest.mark.parametrize("response", ["y", "scale(y)"])
def test_the_dot_leaves_out_response_weights_and_clusters(method, response, source):
    source = source.assign(w=1.0 + source.b, s=source.z, site=source.index // 5)
    options = {"weights": "w", "survey_weights": source.s, "cluster": "site"}
    terms = fit(source, f"{response} ~ . - b", method=method, **options).effects(0.5)["term"]
    assert terms.tolist() == ["x", "z", "g[T.b]", "g[T.c]"]


@pytest.mark.parametrize("transform", STATEFUL)
def test_state_is_replayed_on_any_batch_and_past_the_range(method, transform, source, tmp_path):
    found = fit(put(source, "x", [5], np.nan), f"y ~ {transform}", method=method)
    assert found.nobs == (199 if method == "linear" else 200)
    rows = pd.DataFrame({"x": [-9, 0.3, 1, 9]})
    together = found.predict(rows)
    assert np.isfinite(together).all(axis=None)
    assert together.loc[1, 0.5] != together.loc[2, 0.5]
    assert_same(pd.concat(found.predict(rows[i : i + 1]) for i in range(4)), together)
    assert len(found.predict(rows[:0])) == 0


def test_stage_one_sees_a_shift_through_a_transform():
    ratio = pycqr.density_ratio("~ scale(x)", draw(600), draw(600, seed=1, shift=1))
    assert ratio.shift.auc > 0.7


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(x**2)", lambda x: x.x**2),
        ("I(b + (g == 'a'))", lambda x: 1.0 * x.b + (x.g == "a")),
        ("I(-b)", lambda x: -1.0 * x.b),
        ("np.log1p(b)", lambda x: np.log(2) * x.b),
        ("I(z // 7 % 2)", lambda x: x.z // 7 % 2),
        ("np.where(g.isin(['a', 'c']), x, 0)", lambda x: x.x * (x.g != "b")),
        ("b.astype(int)", lambda x: 1 * x.b),
        ("np.sin(np.pi * x)", lambda x: np.sin(np.pi * x.x)),
        ("scale(z)", lambda x: (x.z - x.z.mean()) / x.z.std()),
        ("x:z", lambda x: x.x * x.z),
    ],
)
def test_a_term_equals_the_column_made_by_hand(term, column, source):
    expected = fit(source.assign(v=column(source)), "y ~ v", method="linear")
    assert_same(fit(source, f"y ~ {term}", method="linear").params, expected.params, 1e-7)


def test_a_reference_level_may_be_chosen(source):
    found = fit(source, "y ~ x + C(g, Treatment('b'))", method="linear").params
    usual = fit(source, "y ~ x + g", method="linear").params
    assert_same(found.loc["C(g, Treatment('b'))[T.a]"], -usual.loc["g[T.b]"], 1e-7)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x^2)", r"write a power with \*\*"),
        ("y ~ x + x^2", r"Write a square as I\(x\*\*2\)"),
        ("y ~ I(x - x.mean())", r"Use center\(x\)"),
        ("I(y / np.max(y)) ~ x", r"Use center\(x\)"),
        ("y ~ pd.cut(x, 3)", "depends on the other rows"),
        ("y ~ max(x, 0)", r"write np.maximum\(\)"),
        ("y ~ log(z, 2)", "takes 1 argument"),
        ("y ~ np.log(x)", "undefined in 98 rows, such as where x = -0.13"),
        ("y ~ np.log(z - 1)", "infinite in 7 rows"),
        ("np.log(y) ~ x", "undefined in 44 rows"),
        ("y ~ factor(g)", "Did you mean 'C'"),
        ("y ~ x * offset(z)", "offset in an interaction"),
        ("y ~ x.clip(0, 1, inplace=True)", "cannot hold"),
        ("y ~ I(z == '3')", "compares numbers with the text '3'"),
        ("y ~ . - zz", "subtracts 'zz'.*Did you mean 'z'"),
        ("y ~ x + I(2 * y)", "'y' is on both sides"),
        ("y + z ~ x", "one response"),
        ("g ~ x", "not categories"),
        ("~ x", "must have a response"),
        ("y ~ ", "no terms"),
        ("y ~ x | g", "no |"),
        ("y ~ `x", "Cannot read the formula"),
    ],
)
def test_a_formula_that_would_mislead_is_refused(method, formula, message, source):
    with refused(message.replace("|", r"\|")):
        fit(source, formula, method=method)


@pytest.mark.parametrize("factor", ["C(g, levels=3)", "C(g, levels=['a'])", "C(g, Treatment('q'))"])
def test_a_wrong_coding_lists_the_levels(factor, source):
    with refused("'a', 'b', 'c'"):
        fit(source, f"y ~ {factor}", method="linear")


def test_the_dot_does_not_take_in_a_files_row_numbers(source):
    source["Unnamed: 0"] = source.index
    with refused("'Unnamed: 0', a column without a heading"):
        fit(source, "y ~ .")
    assert len(fit(source, "y ~ . - `Unnamed: 0`", method="linear").params) == 6


def test_a_column_named_like_a_transform_is_not_confused_with_it(source):
    with refused("both a column and a transform"):
        fit(source.assign(**{"log(z)": source.x}), "y ~ `log(z)` + log(z)")


def test_own_functions_are_found_and_tested_for_batch_dependence(source):
    def halve(x):
        return x / 2

    def demean(x):
        return x - x.mean()

    found = pycqr.cqr("y ~ halve(x)", source, tau=LEVELS, method="linear")
    assert_same(found.params.iloc[1], 2 * fit(source, "y ~ x", method="linear").params.iloc[1])
    with refused(r"Use center\(x\)"):
        pycqr.cqr("y ~ demean(x)", source, control=QUICK)


def test_a_transformed_response_stays_on_the_formulas_scale(method, source):
    found = fit(source.assign(y=np.exp(source.y)), "np.log(y) ~ x", method=method)
    assert_same(found.fittedvalues, fit(source, "y ~ x", method=method).fittedvalues, 1e-5)
    assert "scale of np.log(y)" in " ".join(found.summary().notes)


def test_no_covariates_give_weighted_sample_quantiles(method, source):
    weights = np.exp(source.x / 2)
    found = fit(source, "y ~ 1", weights=weights, method=method)
    expected = weighted_quantile(source.y.to_numpy(), LEVELS, weights.to_numpy())
    assert_same(found.predict(source[:1]).iloc[0], expected)
    assert "Intercept" in str(found.summary())
    assert found.plot().axes
