import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline

import leadtime
from leadtime import SVR, ForestSelector, GreySelector, SwarmSVR

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (120, 4))
Y = 3 * X[:, 0] + np.sin(3 * X[:, 1]) - 5 + rng.normal(0, 0.1, 120)
X_TEST = rng.uniform(-1, 1, (30, 4))
GROUPS = np.array([f"team {k % 4}" for k in range(120)])
FAST_SETTINGS = {"population": 6, "iterations": 3, "learn_weights": False}


@pytest.mark.parametrize("gamma", ["scale", "auto", 2.0])
def test_svr_matches_libsvm(gamma):
    weights = np.arange(120) % 3 * 0.7
    estimator, reference = (
        estimator_class(C=5, gamma=gamma, tol=1e-7).fit(X, Y, weights) for estimator_class in (SVR, svm.SVR)
    )
    np.testing.assert_allclose(estimator.predict(X_TEST), reference.predict(X_TEST), atol=1e-3)
    np.testing.assert_allclose(estimator.intercept_, reference.intercept_, atol=1e-3)
    assert estimator.fit_status_ == 0
    assert weights[estimator.support_].all()


def test_laplace_kernel_is_euclidean_and_attributes_reproduce_predictions():
    estimator = SVR(kernel="laplace", gamma=0.7, tol=1e-7).fit(X, Y)
    reference = svm.SVR(kernel=lambda a, b: np.exp(-0.7 * cdist(a, b)), tol=1e-7).fit(X, Y)
    expected = estimator.dual_coef_ @ np.exp(-0.7 * cdist(X[estimator.support_], X_TEST)) + estimator.intercept_
    np.testing.assert_allclose(estimator.predict(X_TEST), reference.predict(X_TEST), atol=1e-4)
    np.testing.assert_allclose(estimator.predict(X_TEST), expected[0])


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_default_gamma_is_scale_invariant(kernel):
    in_meters, in_millimeters = (SVR(kernel=kernel, tol=1e-6).fit(X * k, Y).predict(X_TEST * k) for k in (1, 1000))
    np.testing.assert_allclose(in_meters, in_millimeters, atol=1e-4)


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning):
        assert SVR(C=100, max_iter=2).fit(X, Y).fit_status_ == 1


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVR(kernel="poly"), "kernel"),
        (SVR(gamma="wide"), "gamma"),
        (SVR(C=0), "'C'"),
        (SVR(epsilon=-1), "epsilon"),
        (SVR(tol=np.nan), "tol"),
        (SVR(max_iter=1.5), "max_iter"),
        (SwarmSVR(optimizer="bees"), "optimizer"),
        (SwarmSVR(fitness="mse,mae"), "one metric"),
        (SwarmSVR(fitness="mape"), "above zero"),
        (SwarmSVR(target_scaling="log"), "above zero"),
        (SwarmSVR(cv=[]), "at least one split"),
        (GreySelector(0), "n_features_to_select"),
    ],
)
def test_invalid_parameter_is_named_in_error(estimator, message):
    with pytest.raises(leadtime.InputError, match=message):
        estimator.fit(X, Y)


def test_numpy_scalars_are_valid_parameters():
    assert SVR(C=np.float32(2), gamma=np.int64(1), max_iter=np.int64(-1)).fit(X, Y).fit_status_ == 0
    assert GreySelector(np.int64(2)).fit(X, Y).support_.sum() == 2


def test_swarm_defaults_fit_negative_target():
    assert SwarmSVR().fit(X[:90], Y[:90]).score(X[90:], Y[90:]) > 0.97


def test_best_score_matches_cross_val_score():
    tuned = SwarmSVR(**FAST_SETTINGS, cv=GroupKFold(4), scaling="minmax", target_scaling="none", kernel="rbf")
    best, results = tuned.fit(X, Y, GROUPS).best_params_, pd.DataFrame(tuned.cv_results_)
    reference, scaled = (
        svm.SVR(C=best["C"], epsilon=best["epsilon"], gamma=0.5 / best["sigma"] ** 2),
        X / np.ptp(X, axis=0),
    )
    scores = cross_val_score(reference, scaled, Y, groups=GROUPS, cv=GroupKFold(4), scoring="neg_mean_squared_error")
    assert tuned.best_score_ == pytest.approx(scores.mean(), rel=0.03)
    assert tuned.best_score_ == results["mean_test_score"].max()
    assert len(results) == 24
    assert results.loc[tuned.best_index_, "rank_test_score"] == 1
    np.testing.assert_allclose(results.filter(like="split").loc[tuned.best_index_], scores, rtol=0.1)


@pytest.mark.parametrize(
    ("cv", "groups", "split_count"),
    [
        (TimeSeriesSplit(3), None, 3),
        (ShuffleSplit(6, test_size=0.4, random_state=0), None, 6),
        (LeaveOneGroupOut(), GROUPS, 4),
        ([(np.arange(80), np.arange(80, 120))], None, 1),
    ],
)
@pytest.mark.filterwarnings("error")
def test_swarm_accepts_any_splitter(cv, groups, split_count):
    tuned = SwarmSVR(**FAST_SETTINGS | {"iterations": 8}, cv=cv).fit(X, Y, groups)
    assert tuned.n_splits_ == split_count
    assert tuned.score(X, Y) > 0.9


def test_integer_cv_with_groups_uses_group_k_fold():
    by_number, by_groups, by_rows = (
        SwarmSVR(**FAST_SETTINGS, cv=cv).fit(X, Y, groups).best_score_
        for cv, groups in ((4, GROUPS), (GroupKFold(4), GROUPS), (4, None))
    )
    assert by_number == by_groups != by_rows


def test_result_depends_on_random_state_but_not_n_jobs():
    one, two, other = (
        SwarmSVR(**FAST_SETTINGS, n_jobs=core_count, random_state=seed).fit(X, Y)
        for core_count, seed in ((1, 0), (2, 0), (1, 1))
    )
    assert one.best_params_ == two.best_params_ != other.best_params_


def test_selectors_report_informative_columns_by_name():
    frame = pd.DataFrame(X, columns=["length", "width", "noise", "more noise"])
    assert list(ForestSelector().fit(frame, Y).get_feature_names_out()) == ["length", "width"]
    assert GreySelector(1).fit(frame, Y).selection_["kept"] == ["length"]


@pytest.mark.parametrize("steps", [(ForestSelector(2), SVR(C=10)), (GreySelector(4), SwarmSVR(**FAST_SETTINGS))])
def test_estimators_work_in_cloned_pipeline(steps):
    assert cross_val_score(clone(make_pipeline(*steps)), X, Y, cv=3).min() > 0.85
