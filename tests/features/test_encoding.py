import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import skew
from sklearn.preprocessing import MinMaxScaler

from leadtime.features import weights
from leadtime.features.cross_fitting import CrossFittedEncoder
from leadtime.features.encoding import fit_encoding
from leadtime.features.terms import TargetEncodedTerm
from leadtime.svr.kernels import KERNELS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def encode_columns(scaling="skew", **columns):
    frame = pd.DataFrame(columns)
    return fit_encoding(frame, scaling, np.zeros(len(frame))).transform(frame)


def test_minmax_scaling_matches_sklearn(rng):
    X = rng.lognormal(size=(50, 2))
    np.testing.assert_allclose(
        encode_columns("minmax", a=X[:, 0], b=X[:, 1]), MinMaxScaler().fit_transform(X), atol=1e-12
    )


def test_log_transform_applies_only_to_skewed_columns(rng):
    uniform = rng.uniform(1, 9, 500)
    X = encode_columns(skewed=rng.lognormal(0, 1.5, 500), uniform=uniform)
    assert abs(skew(X[:, 0])) < 0.3
    np.testing.assert_allclose(X[:, 1], (uniform - uniform.mean()) / uniform.std())


def test_missing_value_is_imputed_with_median_and_indicated():
    indicator, value = encode_columns(a=[1, 2, 3, np.nan]).T
    assert indicator.tolist() == [0, 0, 0, 1] and value[3] == value[1]


def test_weekly_cyclic_features_repeat_every_seven_days():
    _, *weekday = encode_columns(day=pd.date_range("2024-01-01", periods=30)).T
    np.testing.assert_allclose(np.array(weekday)[:, :7], np.array(weekday)[:, 7:14], atol=1e-9)
    assert len(np.unique(np.round(weekday, 6), axis=1).T) == 7


@pytest.mark.parametrize("is_informative", [True, False])
def test_cross_fitted_target_encoding_captures_effects_without_leakage(rng, is_informative):
    codes = rng.integers(2000, size=8000)
    y = rng.normal(size=2000)[codes] * is_informative + rng.normal(0, 0.5, 8000)
    frame = pd.DataFrame({"part": pd.Categorical(codes.astype(str))})
    encoding = fit_encoding(frame, "skew", y)
    assert isinstance(encoding.terms[-1], TargetEncodedTerm) and len(encoding.term_indices) < 200
    effect = CrossFittedEncoder(encoding, frame, frame.index.to_numpy(), y, None).transform(frame.index.to_numpy())[
        :, -1
    ]
    correlation = np.corrcoef(effect, y)[0, 1]
    assert correlation > 0.65 if is_informative else abs(correlation) < 0.05


@pytest.mark.parametrize("kernel", KERNELS)
def test_loo_gradient_matches_finite_differences(rng, kernel):
    groups = rng.integers(20, size=40)
    batch = weights._Batch(rng.normal(size=(40, 3)), rng.normal(size=40), groups[:, None] == groups)
    log_parameters, arguments = rng.normal(-0.5, 0.3, 5), (np.array([0, 1, 1]), KERNELS[kernel], batch)
    expected = approx_fprime(
        log_parameters, lambda point: np.log(weights._compute_loo_error(point, *arguments)[0]), 1e-4
    )
    np.testing.assert_allclose(weights._compute_loo_error(log_parameters, *arguments)[1], expected, rtol=0.05)


@pytest.mark.slow
def test_interacting_features_get_larger_weights_than_noise(rng):
    X = rng.normal(size=(400, 6))
    y = X[:, 0] * X[:, 1] + rng.normal(0, 0.2, 400)
    learned, _ = weights.fit_term_weights(X, y, np.arange(6), None, ["laplace", "rbf"], 0)
    assert learned[:2].min() > 4 * learned[2:].max()


def test_few_repeated_rows_do_not_change_term_weights(rng, monkeypatch):
    monkeypatch.setattr(weights, "BATCH_SIZE", 60)
    X, groups = rng.normal(size=(600, 3)), np.arange(600).clip(1)
    y = X[:, 0] + np.sin(8 * X[:, 1]) + rng.normal(0, 0.05, 600)
    grouped, ungrouped = (weights.fit_term_weights(X, y, np.arange(3), g, ["rbf"], 0)[0] for g in (groups, None))
    np.testing.assert_allclose(grouped, ungrouped, rtol=0.05)
