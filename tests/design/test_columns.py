"""A column gives the same numbers whatever its type, or an error that names the cause."""

import datetime
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant

ARROW_FACTOR = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
SPELLINGS = {
    "reordered": lambda x: x[x.columns[::-1]].assign(extra=[[1]] * len(x)),
    "object": lambda x: x.astype(object),
    "nullable": lambda x: x.astype({"x": "Float64", "z": "Int64", "g": "string", "b": "boolean"}),
    "category": lambda x: x.astype(
        {"g": pd.CategoricalDtype(["c", "unused", "a", "b"]), "z": float}
    ),
    "decimal": lambda x: x.assign(z=x.z.map(Decimal), b=x.b.astype("Sparse[bool]")),
    "arrow types": lambda x: x.convert_dtypes(dtype_backend="pyarrow").astype({"g": ARROW_FACTOR}),
    "polars": lambda x: pl.from_pandas(x).with_columns(pl.col("g").cast(pl.Categorical)).lazy(),
    "pyarrow": pa.Table.from_pandas,
    "dict": lambda x: x.to_dict("list"),
}


def days(frame):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.z, unit="D")


@cache
def plain(method):
    return fit(draw(), target=draw(150, 1, 0.4), method=method)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_types_do_not_change_the_fit(method, spelling, source, target):
    convert = SPELLINGS[spelling]
    found = fit(convert(source), target=convert(target), method=method)
    assert_same(found.predict(target), plain(method).predict(target), 1e-7)
    assert_same(found.weights, plain(method).weights)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_types_do_not_change_any_answer_about_new_rows(method, spelling, target):
    def answers(rows):
        found = plain(method)
        return [
            found.predict(rows),
            found.predict_interval(rows),
            found.cdf(rows, "y"),
            found.density_ratio(rows),
            found.check(rows).p_value,
            found.recalibrate(rows).predict(rows),
        ]

    for found, expected in zip(answers(SPELLINGS[spelling](target)), answers(target), strict=True):
        assert_same(found, expected)


def test_a_dict_of_values_is_one_row(method, target):
    found = plain(method)
    assert_same(found.predict(target.iloc[0].to_dict()), found.predict(target[:1]))
    with pytest.raises(pycqr.InputError, match="For one row"):
        found.predict(target.iloc[0])


def test_declared_codes_may_arrive_as_floats_or_categories(method, source):
    source["code"] = source.z % 3 * 10
    found = fit(source, "y ~ x + C(code)", method=method)
    for kind in (float, "category", "Int64"):
        assert_same(found.predict(source.astype({"code": kind})), found.fittedvalues)
    assert "code[T.20]" in set(found.effects()["term"])


def test_awkward_names_work_and_print_as_typed(method, source):
    names = {"x": "Sepal.Width", "z": "length of stay", "g": "1B", "b": "größe", "y": "y (µg)"}
    renamed = source.rename(columns=names)
    formula = "`y (µg)` ~ Sepal.Width + np.log(`length of stay`) + `1B` + größe"
    terms = fit(renamed, formula, method=method).effects(0.5)["term"].tolist()
    assert terms == ["Sepal.Width", "length of stay", "1B[T.b]", "1B[T.c]", "größe[T.True]"]


@pytest.mark.parametrize("name", ["µg", "m²", "class", "int", "a`b", "a~b", "I", 0])
def test_any_name_may_stand_under_the_dot(name, source):
    found = fit(source.rename(columns={"x": name}), "y ~ .", method="linear")
    assert_same(found.params.loc[str(name)], fit(source, method="linear").params.loc["x"])


def test_similar_names_keep_separate_state(source):
    renamed = source.rename(columns={"x": "a.b", "z": "a b"})
    found = fit(renamed, "y ~ scale(a.b) + scale(`a b`)", method="linear")
    expected = fit(source, "y ~ x + z", method="linear")
    assert_same(found.predict(renamed[:3]), expected.predict(source[:3]))


def test_dates_and_durations_are_numbers_of_days(method, source):
    expected = fit(source, "y ~ x + z", method=method)
    dated = fit(source.assign(z=days(source)), "y ~ x + z", method=method)
    zoned = days(source).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    periods = days(source).dt.to_period("D")
    for dates in (
        days(source).astype("M8[ns]"),
        zoned,
        days(source).dt.date,
        periods.astype(object),
    ):
        assert_same(dated.predict(source.assign(z=dates)), expected.fittedvalues, 1e-6)
    lasting = source.assign(z=pd.to_timedelta(source.z * 24, unit="h"))
    assert_same(fit(lasting, "y ~ x + z", method=method).params, expected.params, 1e-6)


def test_a_time_of_day_is_a_duration(source):
    timed = source.assign(z=[datetime.time(0, minute) for minute in source.z])
    found, expected = (fit(x, method="linear").params.loc["z"] for x in (timed, source))
    assert_same(found, expected * 24 * 60, 1e-6)


WRONG_IN_SOURCE = {
    "decimal comma": (lambda x: x.x.round(1).astype(str).str.replace(".", ","), "numbers as text"),
    "percent": (lambda x: x.z.astype(str) + " %", "numbers as text.*'17 %'"),
    "unit": (lambda x: x.z.astype(str) + " kg", "numbers as text"),
    "one n/a": (lambda x: put(x, "x", [3], "n/a").x, "numbers as text, such as 'n/a'"),
    "mostly a word": (lambda x: put(x, "x", range(150), "not done").x, "such as 'not done'"),
    "iso dates": (lambda x: days(x).astype(str), "dates or times as text"),
    "worded dates": (lambda x: days(x).dt.strftime("%b %d, %Y"), "dates or times as text"),
    "identifier": (lambda x: "p" + x.index.astype(str), "200 levels in 200 rows.*identifier"),
    "case": (lambda x: put(x, "g", [3], "A ").g, "only by case or spaces: 'a', 'A '"),
    "accents": (lambda x: x.b.map({True: "\u00e9", False: "e\u0301"}), "Spell them alike"),
    "invisible": (lambda x: put(x, "g", [3], "a\u200b").g, "Spell them alike"),
    "lists": (lambda x: x.z.map(lambda z: [z]), "lists or other containers"),
    "complex": (lambda x: x.x + 1j, "complex values"),
    "empty": (lambda x: np.nan, "Every value of 'v' is missing"),
    "blank": (lambda x: " ", "Every value of 'v' is missing"),
    "infinite": (lambda x: put(x, "x", [1, 2], np.inf).x, "infinite in 2 rows of `data`"),
    "overflowing": (lambda x: x.x * 1e200, "beyond the limit"),
}


@pytest.mark.parametrize("kind", WRONG_IN_SOURCE)
def test_an_unusable_source_column_is_named(method, kind, source):
    make, message = WRONG_IN_SOURCE[kind]
    with refused(message) as caught:
        fit(source.assign(v=make(source)), "y ~ v", method=method)
    assert "'v'" in str(caught.value)


def test_text_that_only_resembles_numbers_is_a_factor(source):
    bands = (source.z // 10).map({0: "0-9", 1: "10-19", 2: "20+"})
    found = fit(
        source.assign(v=bands, w=(source.z % 2).astype(str)), "y ~ v + C(w)", method="linear"
    )
    assert list(found.params.index) == ["Intercept", "v[T.10-19]", "v[T.20+]", "C(w)[T.1]"]


WRONG_LATER = {
    "absent": (lambda x: x.rename(columns={"x": "X "}), "no column 'x'. Did you mean 'X '"),
    "in the index": (lambda x: x.set_index("g"), "no column 'g'.*reset_index"),
    "duplicate": (lambda x: pd.concat([x, x.x], axis=1), "2 columns named 'x'"),
    "new level": (lambda x: put(x, "g", range(99), "d"), r"source lacks: 'd' \(99 rows\)"),
    "misspelt level": (lambda x: put(x, "g", [1], "B "), "differ from 'b' only by case or spaces"),
    "codes for text": (lambda x: x.assign(g=1), "one side holds text and the other numbers"),
    "text for numbers": (lambda x: put(x, "x", [9], "n/a"), "but text in .* such as 'n/a'"),
    "dates for numbers": (lambda x: x.assign(z=days(x)), "numbers in the source but dates"),
    "infinite": (lambda x: put(x, "x", [1], -np.inf), "'x' is infinite in 1 rows"),
    "an array": (lambda x: x.to_numpy(), "must be a data frame"),
}


@pytest.mark.parametrize("kind", WRONG_LATER)
def test_an_unusable_later_frame_is_refused_everywhere(method, kind, source, target):
    spoil, message = WRONG_LATER[kind]
    found = plain(method)
    for use in (
        lambda rows: fit(source, target=rows, method=method),
        lambda rows: fit(source, target=target, unlabeled=rows, method=method),
        lambda rows: found.cdf(rows, 0),
        found.predict,
        found.predict_interval,
        found.density_ratio,
        found.compare,
        found.check,
        found.recalibrate,
    ):
        with refused(message):
            use(spoil(target))


def test_a_callers_variable_never_stands_in_for_a_column(source):
    income = source.x
    with refused("no column 'income'. Did you mean 'incomes'"):
        pycqr.cqr("y ~ np.exp(income)", source.assign(incomes=income))


@pytest.mark.parametrize("values", [lambda x: 1.0, lambda x: "same", lambda x: 2 * x.x - x.z])
def test_an_aliased_column_is_named(method, values, source):
    source["v"] = values(source)
    if method == "linear":
        with refused("'v' is aliased"):
            fit(source, "y ~ x + z + g + v", method=method)
        return
    found = fit(source, "y ~ x + z + g + v", method=method)
    assert np.isfinite(found.fittedvalues).all(axis=None)
    with pytest.warns(pycqr.DataWarning, match="'v' are aliased"):
        effects = found.effects(0.5).set_index("term")
    assert np.isnan(effects.loc["v", "estimate"])
    assert np.isfinite(effects.loc["g[T.b]", "std_error"])
