"""Survey designs against the textbook formulas. The R tests have the survey package."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, refused, tolerant

pytestmark = tolerant


@pytest.fixture
def rows():
    """Three strata of clusters of five rows, whose labels start again in each."""
    frame = draw(300).sort_values("g", ignore_index=True)
    psu = frame.groupby("g").cumcount() // 5
    sizes = frame.g.map({"a": 30, "b": 60, "c": 400})
    return frame.assign(psu=psu, sizes=sizes, w=sizes * (1 + frame.z / 30), inner=12)


def mean_and_error(design):
    table = pycqr.cqr("y ~ 1", design).population_statistics()
    return table.loc[0, ["estimate", "std_error"]].to_numpy(float)


def between_clusters(rows, influence):
    total = 0
    for _, stratum in rows.assign(u=influence).groupby("g"):
        sums = stratum.groupby("psu").u.sum()
        total += (1 - len(sums) / stratum.sizes.iloc[0]) * len(sums) * sums.var()
    return total


def linearised(rows, weights):
    mean = np.average(rows.y, weights=weights)
    return mean, weights * (rows.y - mean) / weights.sum()


def test_strata_clusters_and_finite_populations(rows):
    design = pycqr.survey(rows, "w", "g", "psu", "sizes")
    mean, influence = linearised(rows, rows.w)
    assert_same(mean_and_error(design), [mean, between_clusters(rows, influence) ** 0.5])
    assert f"{rows.groupby(['g', 'psu']).ngroups - 3} df" in repr(design)


def test_a_second_stage_adds_the_variance_within_clusters(rows):
    rows = rows[rows.groupby(["g", "psu"]).y.transform("size") > 1]
    design = pycqr.survey(rows, "w", "g", "psu", ["sizes", "inner"])
    influence = linearised(rows, rows.w)[1]
    cells = influence.groupby([rows.g, rows.psu])
    drawn = (rows.groupby("g").psu.nunique() / rows.groupby("g").sizes.first()).rename("share")
    within = (cells.var() * cells.size() * (1 - cells.size() / 12)).mul(drawn, level="g").sum()
    assert_same(mean_and_error(design)[1] ** 2, between_clusters(rows, influence) + within)


def test_a_subset_counts_its_other_rows_as_zeros(rows):
    design = pycqr.survey(rows, "w", "g", "psu", "sizes").subset("x > 0.5")
    mean, influence = linearised(rows, rows.w * (rows.x > 0.5))
    assert_same(mean_and_error(design), [mean, between_clusters(rows, influence) ** 0.5])


def test_calibration_takes_what_its_totals_explain_out_of_the_error(rows):
    design = pycqr.survey(rows, "w", "g", "psu", "sizes")
    design = design.calibrate({"b": {False: 40_000, True: 35_000}, "x": 2_000})
    assert_same([design.weights @ rows.b, design.weights @ rows.x], [35_000, 2_000])
    x, root = np.column_stack([rows.b, ~rows.b, rows.x]), np.sqrt(rows.w.to_numpy())
    residuals = rows.y - x @ np.linalg.lstsq(x * root[:, None], rows.y * root)[0]
    variance = between_clusters(rows, design.weights * residuals / 75_000)
    assert_same(mean_and_error(design)[1] ** 2, variance)


@pytest.mark.parametrize("kind", ["jackknife", "fay"])
def test_replicates_are_means_under_each_of_their_weights(rows, kind):
    groups = np.arange(len(rows)) % 20
    if kind == "jackknife":
        factors, scale = (groups[:, None] != np.arange(20)) * 20 / 19, 19 / 20
    else:
        factors, scale = np.random.default_rng(0).choice([0.5, 1.5], (20, 80))[groups], 4 / 80
    replicates = pd.DataFrame(factors).mul(rows.w, axis=0).add_prefix("rep")
    design = pycqr.survey(rows.join(replicates), "w", replicates=r"rep\d+")
    means = rows.y @ replicates / replicates.sum()
    assert_same(mean_and_error(design)[1] ** 2, scale * np.square(means - means.mean()).sum())


def test_one_stratum_of_clusters_is_the_same_as_weights_and_clusters(rows, target):
    rows = rows.assign(psu=rows.g + rows.psu.astype(str))
    plain = fit(rows, target=target, method="linear", survey_weights="w", cluster="psu")
    designed = fit(pycqr.survey(rows, "w", cluster="psu"), target=target, method="linear")
    assert_same(designed.bse, plain.bse, 1e-2)
    assert_same(*(x.population_statistics().std_error for x in (designed, plain)), 1e-6)


def test_every_question_takes_credit_for_a_finite_population(rows, method):
    def errors(design):
        result = fit(design, method=method, treatment="b")
        tables = result.population_quantiles(0.5), result.treatment_effects(), result.effects(0.5)
        return np.array([x.std_error.median() for x in tables])

    wide, narrow = (errors(pycqr.survey(rows, "w", "g", fpc=x)) for x in (None, np.full(300, 0.75)))
    assert (narrow < 0.75 * wide).all()
    assert_same(narrow[1], wide[1] / 2, 1e-6)


@pytest.mark.parametrize("is_replicated", [False, True])
def test_a_design_survives_saving(rows, target, tmp_path, is_replicated):
    factors = np.random.default_rng(0).exponential(size=(300, 30)) * rows[["w"]].to_numpy()
    design = pycqr.survey(rows, "w", "g", "psu", replicates=factors if is_replicated else None)
    design = design.calibrate({"b": {False: 40_000, True: 35_000}}).subset("z > 2")
    result = fit(design, target=pycqr.survey(target, strata="g"), method="linear")
    result.save(tmp_path / "fit", include_data=True)
    opened = pycqr.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(*(x.population_statistics(2, by="b") for x in (opened, result)))
    result.save(tmp_path / "fit")
    assert str(pycqr.load(tmp_path / "fit").summary()) == str(result.summary())


def test_a_dot_leaves_out_the_design(rows):
    design = pycqr.survey(rows.drop(columns="inner"), "w", "g", "psu", "sizes")
    assert list(fit(design, "y ~ .", method="linear").params.index) == [
        "Intercept",
        "x",
        "z",
        "b[T.True]",
    ]


def test_faulty_designs_are_refused_by_cause(rows):
    with refused("stratum 'c' has one cluster.*Merge.*lonely='adjust'"):
        pycqr.survey(rows[(rows.g != "c") | (rows.psu == 0)], "w", "g", "psu")
    with refused("less than the number in the sample"):
        pycqr.survey(rows, "w", "g", fpc="sizes")
    with refused("`strata` is missing in 1 rows"):
        pycqr.survey(rows, "w", rows.g.mask(rows.index == 3))
    with refused("whole replicate weights"):
        pycqr.survey(rows, "w", replicates=np.ones((300, 4)))
    with refused("already gives `survey_weights`"):
        fit(pycqr.survey(rows, "w"), survey_weights="w")


def test_a_design_of_weights_alone_takes_clusters():
    men = pycqr.datasets.load("wages").source[:400].assign(w=lambda x: x.education + 1.0)
    options = {"cluster": np.arange(400) // 10, "method": "linear"}
    designed = pycqr.cqr("wage ~ experience", pycqr.survey(men, "w"), **options)
    plain = pycqr.cqr("wage ~ experience", men, survey_weights="w", **options)
    np.testing.assert_allclose(designed.bse, plain.bse)
    with pytest.raises(pycqr.InputError, match="already gives `cluster`"):
        pycqr.cqr("wage ~ experience", pycqr.survey(men, "w", strata="part_time"), **options)
