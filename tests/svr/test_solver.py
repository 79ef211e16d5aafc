"""Tests of the solver, with scikit-learn's SVR as the reference."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.svm import SVR

from leadtime.svr import solver
from leadtime.svr.decomposition import ADMM_FREE_THRESHOLD
from leadtime.svr.kernels import KERNELS
from leadtime.svr.solver import Solver, TrainingMatrix, fit_svr

RBF = KERNELS["rbf"]
FIRST_MEMBER = np.array([0])


def make_samples(seed, row_count=120, column_count=3):
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, column_count))
    y = np.sin(4 * X[:, 0]) + X[:, -1] ** 2 + rng.normal(0, 0.2, row_count)
    return X, (y - y.min()) / np.ptp(y)


def compute_gram(X, kernel, sigma):
    distance = cdist(X, X)
    return np.exp(-(distance**2) / (2 * sigma**2)) if kernel == "rbf" else np.exp(-distance / sigma)


def compute_dual_objective(gram, y, epsilon, beta):
    return beta @ gram @ beta / 2 - y @ beta + epsilon * np.abs(beta).sum()


def fit_reference(gram, y, C, epsilon, weights=None):
    svr = SVR(kernel="precomputed", C=C, epsilon=epsilon, tol=1e-6).fit(gram, y, sample_weight=weights)
    beta = np.zeros(len(y))
    beta[svr.support_] = svr.dual_coef_[0]
    return beta, svr.predict(gram)


def draw_log_uniform(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 1000),
    C=draw_log_uniform(1, 1000),
    epsilon=draw_log_uniform(0.001, 1),
    sigma=draw_log_uniform(0.01, 10),
    kernel=st.sampled_from(["rbf", "laplace"]),
    column_count=st.sampled_from([1, 3, 20]),
    duplicates=st.booleans(),
)
def test_fit_matches_sklearn_across_search_space(seed, C, epsilon, sigma, kernel, column_count, duplicates):
    X, y = make_samples(seed, 80, column_count)
    if duplicates:
        X[40:], y[60:] = X[:40], y[20:40]
    regressor, fits = fit_svr(X, y, KERNELS[kernel], C, epsilon, sigma, tolerance=1e-8, precise=True)
    gram, beta = compute_gram(X, kernel, sigma), fits.coefficients[0]
    expected_beta, expected = fit_reference(gram, y, C, epsilon)

    assert fits.violation[0] <= 1e-8
    assert np.abs(beta).max() <= C and abs(beta.sum()) < 1e-9 * C
    objective, expected_objective = (
        compute_dual_objective(gram, y, epsilon, beta),
        compute_dual_objective(gram, y, epsilon, expected_beta),
    )
    assert objective <= expected_objective + 1e-6 * (1 + abs(expected_objective))
    assert objective == pytest.approx(expected_objective, rel=1e-4, abs=1e-6)
    # LIBSVM rounds its kernel to float32, which moves its own predictions in proportion to C.
    np.testing.assert_allclose(regressor.predict(X), expected, atol=1e-4 + 3e-6 * C)


@pytest.mark.parametrize(("C", "epsilon", "sigma"), [(1, 0.01, 0.3), (1000, 0.02, 1), (50, 0.001, 0.03), (300, 0.1, 8)])
@pytest.mark.parametrize("cache_bytes", [solver.MAX_CACHE_BYTES, 200_000])
def test_float32_fit_closes_duality_gap(C, epsilon, sigma, cache_bytes, monkeypatch):
    monkeypatch.setattr(solver, "MAX_CACHE_BYTES", cache_bytes)
    X, y = make_samples(1, 1200)
    regressor, fits = fit_svr(X, y, RBF, C, epsilon, sigma)
    gram, beta = compute_gram(X, "rbf", sigma), fits.coefficients[0]
    primal = beta @ gram @ beta / 2 + C * np.maximum(np.abs(y - regressor.predict(X)) - epsilon, 0).sum()
    assert fits.violation[0] <= 1e-3
    assert primal + compute_dual_objective(gram, y, epsilon, beta) < 1e-3 * C * len(y)
    np.testing.assert_allclose(fits.predictions[0], regressor.predict(X), atol=2e-3)


@pytest.mark.parametrize(
    ("unit", "cache_bytes", "precise"),
    [
        (1, solver.MAX_CACHE_BYTES, False),
        (1e4, solver.MAX_CACHE_BYTES, False),
        (1, 6_000_000, False),
        (1, solver.MAX_CACHE_BYTES, True),
    ],
)
def test_ill_conditioned_fit_with_many_free_rows_converges_in_few_steps(unit, cache_bytes, precise, monkeypatch):
    monkeypatch.setattr(solver, "MAX_CACHE_BYTES", cache_bytes)
    X, y = make_samples(8, 2000, 4)
    X[:100] = X[100:200]
    costs = 300 * np.random.default_rng(0).choice([0, 0.5, 1, 2], len(y), p=[0.1, 0.3, 0.3, 0.3])
    regressor, fits = fit_svr(X, unit * y, RBF, unit * costs, unit * 0.002, 0.2, tolerance=unit * 1e-3, precise=precise)
    gram, beta = compute_gram(X, "rbf", 0.2), fits.coefficients[0] / unit
    primal = beta @ gram @ beta / 2 + costs @ np.maximum(np.abs(y - regressor.predict(X) / unit) - 0.002, 0)
    assert ((beta != 0) & (np.abs(beta) < 0.999 * costs)).sum() > ADMM_FREE_THRESHOLD
    assert (np.abs(beta) <= costs).all() and abs(beta.sum()) < 1e-6
    assert primal + compute_dual_objective(gram, y, 0.002, beta) < 1e-3 * costs.sum()
    assert fits.steps[0] < 100_000


@pytest.mark.parametrize(
    ("y", "epsilon", "expected"), [(np.full(50, 0.7), 0.001, 0.7), (np.linspace(0, 1, 50), 1, 0.5)]
)
def test_fit_without_support_vectors_matches_sklearn_constant(y, epsilon, expected):
    X, _ = make_samples(0, 50)
    regressor, _ = fit_svr(X, y, RBF, 10, epsilon, 1, precise=True)
    assert len(regressor.vectors) == 0
    np.testing.assert_allclose(regressor.predict(X), expected)
    np.testing.assert_allclose(SVR(C=10, epsilon=epsilon).fit(X, y).predict(X), expected)


def test_per_sample_cost_matches_sample_weight():
    X, y = make_samples(2)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    regressor, _ = fit_svr(X, y, RBF, 5 * weights, 0.02, 0.4, tolerance=1e-8, precise=True)
    np.testing.assert_allclose(
        regressor.predict(X), fit_reference(compute_gram(X, "rbf", 0.4), y, 5, 0.02, weights)[1], atol=1e-4
    )


def test_zero_cost_samples_are_predicted_but_not_fitted():
    X, y = make_samples(3)
    costs = np.where(np.arange(len(y)) < 90, 10.0, 0)
    _, fits = fit_svr(X, np.where(costs > 0, y, 1e3), RBF, costs, 0.02, 0.4, tolerance=1e-8, precise=True)
    expected = SVR(C=10, epsilon=0.02, gamma=1 / (2 * 0.4**2), tol=1e-7).fit(X[:90], y[:90]).predict(X[90:])
    np.testing.assert_allclose(fits.predictions[0, 90:], expected, atol=1e-4)


@pytest.mark.parametrize("start", ["near", "infeasible"])
def test_warm_start_converges_to_same_solution_and_faster_if_near(start):
    X, y = make_samples(4, 800)
    costs, epsilon = np.full((1, len(y)), 20.0), np.array([0.02])
    near = (
        Solver(TrainingMatrix.from_features(X), RBF, np.array([0.41])).fit(FIRST_MEMBER, y, costs, epsilon).coefficients
    )
    batch_solver = Solver(TrainingMatrix.from_features(X), RBF, np.array([0.4]))
    cold = batch_solver.fit(FIRST_MEMBER, y, costs, epsilon, tolerance=1e-4)
    starts = near if start == "near" else np.random.default_rng(0).normal(10, 30, costs.shape)
    warm = batch_solver.fit(FIRST_MEMBER, y, costs, epsilon, starts, tolerance=1e-4)
    np.testing.assert_allclose(warm.predictions, cold.predictions, atol=1e-3)
    assert abs(warm.coefficients.sum()) < 1e-8
    assert start != "near" or warm.steps[0] < cold.steps[0] / 2


def test_warm_start_worse_than_zero_is_discarded():
    X, y = make_samples(4, 800)
    problem = (FIRST_MEMBER, y, np.full((1, len(y)), 500.0), np.array([0.02]))
    batch_solver = Solver(TrainingMatrix.from_features(X), RBF, np.array([0.4]))
    at_bounds = np.random.default_rng(0).choice([-500.0, 500.0], (1, len(y)))
    assert batch_solver.fit(*problem, at_bounds).steps[0] == batch_solver.fit(*problem).steps[0]


def test_step_limit_stops_fit_with_violation_above_tolerance():
    X, y = make_samples(5, 400)
    _, fits = fit_svr(X, y, RBF, 1000, 0.001, 0.3, step_limit=50)
    assert fits.steps[0] == 50 and fits.violation[0] > 1e-3


@pytest.mark.parametrize("sigma", [1e-6, 1, 1e9])
def test_badly_scaled_problem_gives_finite_predictions(sigma):
    X, y = make_samples(6, 200)
    X[:, 0] = 1e9 * (1 + X[:, 0])
    regressor, fits = fit_svr(X, y, RBF, 1e6, 1e-6, sigma, step_limit=200_000, precise=True)
    assert fits.steps[0] <= 200_000 and np.isfinite(regressor.predict(X)).all()


def test_fit_releases_gil():
    X, y = make_samples(7, 2500)
    fit_svr(X[:20], y[:20], RBF, 1, 0.1, 1)
    batch_solver = Solver(TrainingMatrix.from_features(X), RBF, np.array([0.05]))
    # Slots fill inside the one compiled call, so seeing some but not all filled proves that it released the GIL.
    slots, cached_counts = batch_solver._slots[0], set()
    worker = threading.Thread(
        target=batch_solver.fit, args=(FIRST_MEMBER, y, np.full((1, len(y)), 100.0), np.array([0.001]))
    )
    worker.start()
    while worker.is_alive():
        cached_counts.add(int(slots[-1]))
    assert len(cached_counts) > 3
