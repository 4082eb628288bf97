"""The correction from neighbours: where it is used, what it gains, and what a file keeps."""

import pickle

import numpy as np
import pytest

import pycqr
from pycqr.common.arrays import pinball
from tests.samples import LEVELS, assert_same, normal, refused, terrain

pytestmark = pytest.mark.filterwarnings(
    "ignore::pycqr.OverlapWarning", "ignore::pycqr.ConvergenceWarning"
)
FORMULA = "y ~ east + north"
SOURCE, NEW = terrain(1_500), terrain(2_000, 1)


def fitted(rows=SOURCE, formula=FORMULA, neighbours=True, **options):
    control = pycqr.Control(steps=150, neighbours=neighbours)
    return pycqr.cqr(formula, rows, tau=LEVELS, control=control, **options)


def loss(fit, rows=NEW):
    return pinball(rows.y.to_numpy()[:, None] - fit.predict(rows).to_numpy(), LEVELS).mean()


def coverage(fit, rows=NEW):
    limits = fit.predict_interval(rows)
    return rows.y.between(limits.lower, limits.upper).mean()


def uses_neighbours(fit):
    return "Neighbours" in fit.summary().facts


@pytest.fixture(scope="module")
def near():
    return fitted()


@pytest.fixture(scope="module")
def plain():
    return fitted(neighbours=False)


def test_neighbours_find_local_detail_and_keep_the_intervals_honest(near, plain):
    assert uses_neighbours(near) and not uses_neighbours(plain)
    assert loss(near) < 0.6 * loss(plain)
    assert 0.88 < coverage(near) < 0.94
    assert near._fit.model.neighbour_gain < 1 - loss(near) / loss(plain) + 0.03


def test_the_band_holds_the_true_median(near):
    truth = terrain(2_000, 1, noise=0).y.to_numpy()
    band = near.confidence_band(NEW, 0.5)
    assert np.mean((band.conf_low <= truth) & (truth <= band.conf_high)) > 0.92


def test_quantiles_do_not_cross_nor_depend_on_the_other_rows(near):
    quantiles = near.predict(NEW, np.linspace(0.01, 0.99, 30))
    assert (np.diff(quantiles) >= 0).all()
    assert_same(near.predict(NEW[7:8]), near.predict(NEW)[7:8], 1e-4)


def test_effects_and_population_answers_are_those_of_the_smooth_part(near, plain):
    assert near.effects().equals(plain.effects())
    assert near.population_quantiles().equals(plain.population_quantiles())


@pytest.mark.parametrize("seed", range(3))
def test_noisy_rows_are_not_kept(seed):
    assert not uses_neighbours(fitted(normal(500, 3, seed), "y ~ ."))


def test_a_pair_of_coordinates_is_found_among_other_variables():
    rows, new = terrain(4_000, others=6), terrain(1_000, 1, others=6)
    near, plain = (loss(fitted(rows, "y ~ .", x), new) for x in (True, False))
    assert near < 0.6 * plain


def test_a_target_that_lies_between_the_sources_patches_is_not_flattered():
    rows = terrain(5_000, 2)
    is_source = (rows.east * 8).astype(int) % 2 == (rows.north * 8).astype(int) % 2
    source, target = rows[is_source], rows[~is_source]
    near, plain = (
        fitted(source, neighbours=x, target=target, weights="none") for x in (True, False)
    )
    assert loss(near, target) < 1.02 * loss(plain, target)
    assert coverage(near, target) > 0.86


def test_copies_of_a_row_in_one_cluster_are_not_its_neighbours():
    rows = normal(300, 2).reset_index()
    copies = rows.loc[rows.index.repeat(4)]
    assert not uses_neighbours(fitted(copies, "y ~ x0 + x1", cluster="index"))
    assert not uses_neighbours(fitted(copies, "y ~ x0 + x1"))


def test_survey_weights_and_an_offset_keep_the_gain(near):
    source, new = (
        x.assign(base=np.arange(len(x)) % 50, y=x.y + x.index % 50) for x in (SOURCE, NEW)
    )
    fit = fitted(source, f"{FORMULA} + offset(base)", survey_weights=1 + source.north)
    assert loss(fit, new) < 1.1 * loss(near)
    assert 0.88 < coverage(fit, new) < 0.94


def test_retargeting_decides_on_the_neighbours_again(near):
    target = NEW[NEW.east > 0.3]
    moved = near.retarget(target)
    assert uses_neighbours(moved) and loss(moved, target) < 1.05 * loss(near, target)


def test_saving_asks_whether_to_keep_the_rows(near, tmp_path):
    with refused(r"by \d+%.*include_data=True.*include_data=False"):
        near.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_a_fit_with_its_rows_keeps_its_predictions(near, tmp_path):
    near.save(tmp_path / "fit", include_data=True)
    for loaded in (pycqr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(near))):
        assert loaded.predict(NEW).equals(near.predict(NEW))
        assert loaded.predict_interval(NEW).equals(near.predict_interval(NEW))
        assert loaded.confidence_band(NEW[:50]).equals(near.confidence_band(NEW[:50]))


@pytest.mark.parametrize("is_recalibrated", [False, True])
def test_a_file_without_rows_is_that_of_a_fit_without_neighbours(
    near, plain, tmp_path, is_recalibrated
):
    labelled = terrain(300, 3)
    for name, fit in (("near", near), ("plain", plain)):
        (fit.recalibrate(labelled) if is_recalibrated else fit).save(tmp_path / name, False)
    loaded, expected = pycqr.load(tmp_path / "near"), pycqr.load(tmp_path / "plain")
    assert (tmp_path / "near").stat().st_size == (tmp_path / "plain").stat().st_size
    assert loaded.predict_interval(NEW).equals(expected.predict_interval(NEW))
    assert coverage(loaded) > 0.86 and not uses_neighbours(loaded)


@pytest.mark.parametrize("value", [None, "no", 0])
def test_the_switch_is_true_or_false(value):
    with refused("neighbours"):
        pycqr.Control(neighbours=value)


def test_new_rows_that_repeat_the_sources_covariates_are_not_overfitted():
    places = terrain(700, noise=0)
    source, new = (places.loc[places.index.repeat(k)].reset_index(drop=True) for k in (3, 2))
    for seed, rows in enumerate((source, new)):
        rows["y"] += np.random.default_rng(seed).normal(0, 0.3, len(rows))
    assert uses_neighbours(fit := fitted(source)) and coverage(fit, new) > 0.88
