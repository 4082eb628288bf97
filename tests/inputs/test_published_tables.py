"""Frequency tables and margins as they are printed and typed."""

import io

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant
CELLS = "g,b,N\na,False,50\na,True,100\nb,False,60\nb,True,80\nc,False,30\nc,True,400\n"


def counted(source, text, formula="y ~ g + b", **options):
    cells = pd.read_csv(io.StringIO(text))
    return fit(source, formula, target=cells, target_counts="N", method="linear", **options)


def raked(source, table, formula="y ~ x + z + g + b"):
    return fit(source, formula, target=pycqr.margins(table), method="linear")


@pytest.mark.parametrize("row", [",,720", "Total,,720", "Gesamt,,721", "a,,150", "All,True,580"])
def test_a_total_is_refused_by_its_row(source, row):
    with refused("rows 6 of `target` look like totals"):
        counted(source, CELLS + row)


def test_subtotals_outside_the_formula_and_totals_of_weights_are_refused(source):
    with refused("rows 6, 7, 8 of `target` look like totals"):
        counted(source, CELLS + "a,Sum,150\nb,Sum,140\nc,Sum,430", "y ~ g")
    survey = pd.concat([draw(50).assign(w=2.5), pd.DataFrame({"w": [125]}, ["sum"])])
    with refused("rows 'sum' of `target` look like totals"):
        fit(source, "y ~ x", target=survey, target_weights="w", method="linear")


def test_blank_labels_are_cells_only_where_the_source_has_them_too(source):
    holed, merged = put(source, "g", range(20), None), CELLS.replace("a,True", ",True")
    all_merged = merged.replace("b,True", ",True").replace("c,True", ",True")
    for rows, text in [(source, merged), (holed, all_merged)]:
        with refused("'g' is blank in the rows 1"):
            counted(rows, text, missing="keep")
    balance = counted(holed, CELLS + ",True,80", missing="keep").shift.balance
    assert balance.loc["g[missing]", "target"] == pytest.approx(0.1)


def test_empty_rows_and_describing_columns_change_nothing(source):
    expected = counted(source, CELLS).population_quantiles()
    described = CELLS.replace("\n", ",All ages\n")
    for text in (CELLS + ",,\n", described):
        assert counted(source, text).population_quantiles().equals(expected)


def test_fractional_counts_are_as_many_people_and_shares_are_refused(source):
    whole = counted(source, "b,N\nFalse,20\nTrue,20", "y ~ b")
    with pytest.warns(pycqr.DataWarning, match="for 40 people"):
        fractional = counted(source, "b,N\nFalse,20.01\nTrue,19.99", "y ~ b")
    assert_same(*(x.population_quantiles().std_error for x in (fractional, whole)), 0.02)
    with refused("adds up to 1;"):
        counted(source, "b,N\nFalse,0.4\nTrue,0.6", "y ~ b")


@pytest.mark.parametrize(
    "labels",
    [
        ["1-9", "10\u201319", "20+"],
        ["Under 10", "10 to 19", "20 and over"],
        ["<10", "[10, 20)", ">=20"],
        ["(-Inf,9]", "(9,19]", "(19, Inf]"],
        pd.IntervalIndex.from_breaks([0, 9, 19, 99]),
    ],
)
def test_classes_of_a_number_are_matched(source, labels, tmp_path):
    result = raked(source, {"z": pd.Series([50, 30, 20], labels)[::-1]})
    classes = np.digitize(source.z, [10, 20])
    assert_same(np.bincount(classes, result.weights) / len(source), [0.5, 0.3, 0.2], 1e-6)
    result.save(tmp_path / "fit")
    assert_same(pycqr.load(tmp_path / "fit").density_ratio(source), result.weights)


def test_levels_may_be_written_as_they_print(source):
    source["band"] = pd.cut(source.z, [0, 9, 99])
    table = {"b": {"True": 0.3, "false": 0.7}, "band": source.band[:50].value_counts()}
    weights = raked(source, table, "y ~ b + band").weights
    shares = np.average([source.b, source.z > 9], axis=1, weights=weights)
    assert_same(shares, [0.3, (source.z[:50] > 9).mean()], 1e-6)


@pytest.mark.parametrize(
    ("table", "pattern"),
    [
        ({"g": {"a": 30.2, "b": 20.2, "c": 94.6}}, "add up to 145"),
        ({"g": {"a": 30.2, "b": 20.2, "c": 496}}, "add up to 546.4"),
        ({"z": {"1-10": 0.5, "10-29": 0.5}}, "'z' of 10.0, in two classes"),
        ({"z": {"1-10": 0.5, "12+": 0.5}}, "'z' of 11.0, in no class"),
        ({"z": {"1-10": 0.5, "11-29": 0.4, "30+": 0.1}}, "no rows with '30\\+'"),
        ({"z": {"1-10": 0.5, "old": 0.5}}, "'old' in its margin is not a class"),
        ({"b": {True: 0.2, "TRUE": 0.3, False: 0.5}}, "names a level twice"),
    ],
)
def test_a_slip_in_a_margin_is_named(source, table, pattern):
    with refused(pattern):
        raked(source, table)


def test_overlapping_margins_may_differ_by_rounding_alone(source):
    source["cell"] = source.g + source.b.astype(str)
    cells = {"aTrue": 10, "bTrue": 20, "cTrue": 10, "aFalse": 0, "bFalse": 30, "cFalse": 30}

    def weights(share):
        table = pycqr.margins({"cell": cells, "b": share})
        return fit(source, "y ~ cell + b", target=table).weights

    shares = weights(0.403).groupby(source.cell).sum() / len(source)
    assert_same(shares, pd.Series(cells).sort_index() / 100, 0.002)
    with refused("cannot reach the margins"):
        weights(0.45)


def test_only_a_covariate_that_matters_is_missed_from_the_margins(source):
    with pytest.warns(pycqr.OverlapWarning, match="depends on 'x', which the margins leave out"):
        raked(source, {"z": 16}, "y ~ x + z + b")
