"""The user's own regressors as parts of the stack."""

import pickle

import numpy as np
import pytest
from quantile_forest import RandomForestQuantileRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import pycqr
from pycqr.common.arrays import pinball
from tests.samples import LEVELS, assert_same, draw, fit, normal, put, refused, terrain

pytestmark = pytest.mark.filterwarnings(
    "ignore::pycqr.OverlapWarning", "ignore::pycqr.ConvergenceWarning"
)
SMOOTH = pycqr.Control(steps=100, members=3, neighbours=False)
SOURCE, NEW = terrain(1_500), terrain(1_500, 1)
FORESTS = {
    "centre": ExtraTreesRegressor(20),
    "quantiles": RandomForestQuantileRegressor(30),
}


def fitted(rows=SOURCE, **options):
    return pycqr.cqr("y ~ .", rows, tau=LEVELS, control=SMOOTH, **options)


def loss(found, rows=NEW):
    return pinball(rows.y.to_numpy()[:, None] - found.predict(rows).to_numpy(), LEVELS).mean()


@pytest.fixture(scope="module")
def alone():
    return fitted()


@pytest.fixture(scope="module", params=FORESTS)
def joined(request):
    return fitted(learners=[FORESTS[request.param]])


def test_a_forest_earns_its_share_under_honest_intervals(joined, alone):
    assert loss(joined) < 0.85 * loss(alone)
    limits = joined.predict_interval(NEW)
    assert 0.88 < NEW.y.between(limits.lower, limits.upper).mean() < 0.96
    assert not any(hasattr(x, "estimators_") for x in FORESTS.values())


def test_population_quantiles_hold_the_truth(joined):
    table = joined.population_quantiles()
    truth = terrain(100_000, 2).y.quantile(LEVELS).to_numpy()
    assert (np.abs(table.estimate - truth) < 3 * table.std_error).all()


def test_save_refuses_by_name_and_pickle_keeps_it(joined, tmp_path):
    for include_data in (None, False, True):
        with refused("(ExtraTrees|RandomForestQuantile)Regressor.*pickle"):
            joined.save(tmp_path / "fit", include_data)
    assert pickle.loads(pickle.dumps(joined)).predict(NEW).equals(joined.predict(NEW))


def test_one_seed_gives_one_fit():
    first, second = (fitted(SOURCE[:400], learners=[ExtraTreesRegressor(3)]) for _ in range(2))
    assert first.predict(NEW).equals(second.predict(NEW))


@pytest.mark.parametrize("learner", [DummyRegressor(), DecisionTreeRegressor()])
def test_a_useless_learner_or_one_that_learns_by_heart_does_no_harm(learner):
    rows, new = normal(600, 2), normal(2_000, 2, 1)
    assert loss(fitted(rows, learners=[learner]), new) < 1.01 * loss(fitted(rows), new)


def test_a_learner_sees_the_variables_in_their_own_units():
    rows, new = (normal(400, 2, k).eval("y = 3 * sin(20 * x1) + (y - 2 * x0) / 9") for k in (0, 1))
    knowing = make_pipeline(FunctionTransformer(lambda x: np.sin(20 * x)), LinearRegression())
    assert loss(fitted(rows, learners=[knowing]), new) < 0.04


def test_factors_gaps_weights_clusters_and_a_target_all_pass(target):
    rows = put(draw(300), "x", range(9), np.nan).assign(w=lambda d: 1 + d.b, id=np.arange(300) // 3)
    learners = [LinearRegression(), make_pipeline(StandardScaler(), LinearRegression())]
    options = {"survey_weights": "w", "cluster": "id", "missing": "keep", "learners": learners}
    found = fit(rows, target=target, **options)
    assert_same(found.predict(target)[0.5], 2 * target.x + 0.1 * target.z + (target.g == "b"), 0.6)
    assert found.effects(0.5).estimate.iloc[0] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": ["forest"]}, "learners"),
        ({"learners": [LinearRegression]}, "learners"),
        ({"learners": [LinearRegression()], "method": "linear"}, "learners"),
        ({"learners": [DecisionTreeRegressor(max_depth=-1)]}, "DecisionTreeRegressor.*max_depth"),
    ],
)
def test_a_learner_that_cannot_be_used_is_refused(source, options, message):
    with refused(message):
        fit(source, **options)
