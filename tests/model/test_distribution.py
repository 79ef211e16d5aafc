"""`Distribution` against SciPy's lognormal."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import lognorm, norm

from leadtime.features.target_transform import TargetTransform
from leadtime.model.distribution import LEVELS, Distribution

TRANSFORM = TargetTransform(logarithmic=True, offset=0, center=0, scale=1, minimum=0)
MEDIANS, SIGMAS = np.array([2.0, 30.0]), np.array([0.2, 0.8])
TRUTH = lognorm(SIGMAS, scale=MEDIANS)
DISTRIBUTION = Distribution(np.log(MEDIANS)[:, None] + SIGMAS[:, None] * norm.ppf(LEVELS), LEVELS, TRANSFORM)


@pytest.mark.parametrize("level", [0.07, 0.5, 0.83, 0.96, 0.995])
def test_quantiles_and_survival_match_lognormal(level):
    np.testing.assert_allclose(DISTRIBUTION.compute_quantile(level), TRUTH.ppf(level), rtol=0.06)
    np.testing.assert_allclose(DISTRIBUTION.compute_survival(TRUTH.ppf(level)), 1 - level, atol=0.004)


def test_mean_matches_lognormal():
    np.testing.assert_allclose(DISTRIBUTION.compute_mean(), TRUTH.mean(), rtol=0.02)


@pytest.mark.parametrize("elapsed_level", [0.3, 0.9])
def test_conditional_median_matches_lognormal(elapsed_level):
    conditional = DISTRIBUTION.condition(TRUTH.ppf(elapsed_level))
    np.testing.assert_allclose(conditional.compute_quantile(0.5), TRUTH.ppf((1 + elapsed_level) / 2), rtol=0.01)


def test_missing_elapsed_time_leaves_distribution_unchanged():
    conditional = DISTRIBUTION.condition(np.array([np.nan, 100]))
    np.testing.assert_array_equal(conditional.quantiles[0], DISTRIBUTION.quantiles[0])


@given(arrays(float, (1, len(LEVELS)), elements=st.sampled_from([0, 0, 0.01, 0.3])), st.floats(0, 1e4))
def test_conditional_quantiles_never_cross_or_precede_elapsed_time(steps, elapsed):
    conditional = Distribution(steps.cumsum(axis=1), LEVELS, TRANSFORM).condition(np.array([elapsed]))
    quantiles = np.concatenate([conditional.compute_quantile(level) for level in np.linspace(0.0005, 0.9995, 40)])
    assert quantiles[0] >= elapsed * (1 - 1e-12) and (np.diff(quantiles) >= -1e-9).all()
