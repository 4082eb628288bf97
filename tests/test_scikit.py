"""The scikit-learn estimator gives the fit of `cqr`, alone and inside scikit-learn's tools."""

import numpy as np
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import pycqr
from pycqr import ShiftQuantileRegressor
from tests.samples import LEVELS, QUICK, assert_same, draw, fit, put, refused, tolerant

NUMBERS = ["x", "z"]
CANNOT_HOLD = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Repeating a row changes a network's folds and batches, and the check's 30 columns on "
        "15 rows do not identify a linear model."
    )
}


def linear(**options):
    return ShiftQuantileRegressor(method="linear", control=QUICK, **options)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.filterwarnings("ignore::pycqr.errors.PycqrWarning")
@parametrize_with_checks(
    [ShiftQuantileRegressor(control=pycqr.Control(steps=40, members=2)), linear()],
    expected_failed_checks=lambda estimator: CANNOT_HOLD,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("ShiftQuantileRegressor", linear())


@tolerant
def test_a_frame_with_factors_and_gaps_gives_the_fit_of_cqr(method, source, target):
    source = put(put(source, "x", [1, 2], np.nan), "g", [3], np.nan)
    X, X_target = (rows.drop(columns="y") for rows in (source, target))
    model = ShiftQuantileRegressor(LEVELS, method=method, control=QUICK, random_state=3)
    model.fit(X, source.y, X_target, sample_weight=source.z)
    expected = fit(source, target=target, survey_weights="z", method=method, seed=3)
    assert np.array_equal(model.predict(X_target), expected.predict(target))
    assert list(X.columns) == list(model.feature_names_in_) == ["x", "z", "g", "b"]


def test_predictions_take_the_shape_and_order_of_tau(source):
    X = source[NUMBERS].to_numpy()
    expected = fit(source, "y ~ x + z", method="linear").fittedvalues
    assert_same(linear(tau=0.9).fit(X, source.y).predict(X), expected[0.9])
    assert_same(linear(tau=[0.9, 0.1]).fit(X, source.y).predict(X), expected[[0.9, 0.1]])


def test_a_covariate_may_be_called_y(source):
    X = source[NUMBERS].set_axis(["y", "y_"], axis="columns")
    assert_same(linear().fit(X, source.y).result_.params.loc["y"], 2, 0.1)


def test_whole_weights_are_repeated_rows_in_a_linear_fit(source):
    counts = source.z % 3
    repeated = source.loc[source.index.repeat(counts)]
    weighted = linear(tau=0.37).fit(source[NUMBERS], source.y, sample_weight=counts)
    expected = linear(tau=0.37).fit(repeated[NUMBERS], repeated.y)
    assert_same(weighted.result_.params, expected.result_.params, 1e-7)


def test_the_score_is_the_share_of_pinball_loss_removed(source, target):
    model = linear(tau=LEVELS).fit(source[NUMBERS], source.y)
    skills = []
    for tau, quantiles in zip(LEVELS, model.predict(target[NUMBERS]).T, strict=True):
        constant = np.full(len(target), target.y.quantile(tau))
        own, plain = (mean_pinball_loss(target.y, x, alpha=tau) for x in (quantiles, constant))
        skills.append(1 - own / plain)
    assert_same(model.score(target[NUMBERS], target.y), np.mean(skills), 1e-3)


@tolerant
def test_a_grid_search_refits_on_the_whole_target(source):
    X, X_target = source[NUMBERS], draw(200, 1, 0.5)[NUMBERS]
    search = GridSearchCV(linear(), {"temper": [0.0, 1.0]}, cv=2, error_score="raise")
    search.fit(X, source.y, X_target=X_target)
    expected = linear(**search.best_params_).fit(X, source.y, X_target)
    assert_same(search.predict(X_target), expected.predict(X_target))


@tolerant
def test_a_wrapped_target_is_not_split_with_the_source(source):
    X, params = source[NUMBERS], {"X_target": (draw(200, 1, 0.5)[NUMBERS],)}
    folds = cross_validate(linear(), X, source.y, params=params, cv=2, return_estimator=True)
    assert [len(x.result_.shift.unsupported) for x in folds["estimator"]] == [200, 200]


@tolerant
@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: (rows,)])
def test_a_pipeline_prepares_the_target_like_the_source(routing, wrap, source, target):
    X, X_target = (rows.drop(columns="y") for rows in (source, target))
    prepare = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(drop="first"), ["g"])
    )
    pipeline = make_pipeline(prepare, linear(), transform_input=["X_target"])
    search = GridSearchCV(pipeline, {"shiftquantileregressor__tau": [0.5]}, cv=2)
    search.fit(X, source.y, X_target=wrap(X_target))
    expected = linear().fit(prepare.fit_transform(X), source.y, prepare.transform(X_target))
    assert_same(search.best_estimator_[-1].result_.weights, expected.result_.weights)
    assert_same(search.predict(X_target), expected.predict(prepare.transform(X_target)))


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("form", [lambda rows: rows, np.asarray], ids=["frame", "array"])
def test_a_pipeline_that_would_not_transform_the_target_is_refused(jobs, form, source, target):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), linear()), {}, cv=2, n_jobs=jobs, error_score="raise"
    )
    with refused("transform_input"):
        search.fit(
            form(source[NUMBERS]), source.y, shiftquantileregressor__X_target=form(target[NUMBERS])
        )


def test_a_target_with_other_columns_is_refused(source):
    with pytest.raises(ValueError, match="same order"):
        linear().fit(source[NUMBERS], source.y, source[NUMBERS[::-1]])
