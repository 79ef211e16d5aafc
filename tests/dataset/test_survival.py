"""The survival estimators against SciPy, and against generated durations."""

import numpy as np
import pytest
from scipy import stats

from leadtime.dataset.survival import Truncation, estimate_quantiles, estimate_survival, impute_censored

RNG = np.random.default_rng(0)
DURATIONS, AGES = RNG.lognormal(3, 0.5, 20_000), RNG.uniform(0, 120, 20_000)
VALUES, OBSERVED = np.minimum(DURATIONS, AGES), DURATIONS <= AGES


def test_estimate_survival_matches_scipy():
    distinct, survival, _ = estimate_survival(VALUES[:500].round(), OBSERVED[:500])
    expected = stats.ecdf(stats.CensoredData.right_censored(VALUES[:500].round(), ~OBSERVED[:500])).sf
    np.testing.assert_allclose(survival, expected.evaluate(distinct), atol=1e-12)


def test_quantiles_and_imputed_mean_recover_uncensored_values():
    levels = np.array([0.1, 0.5, 0.9])
    quantiles = estimate_quantiles(VALUES, OBSERVED, np.ones(len(VALUES)), levels)
    np.testing.assert_allclose(quantiles, np.quantile(DURATIONS, levels), rtol=0.01)
    assert impute_censored(VALUES, OBSERVED).mean() == pytest.approx(DURATIONS.mean(), rel=0.01)


@pytest.mark.parametrize("window", [60, 120])
def test_truncation_weights_recover_the_mean(window):
    lower = np.maximum(AGES - window, 0)
    listed = OBSERVED & (lower <= DURATIONS)
    weights = Truncation(DURATIONS[listed], lower[listed], AGES[listed]).compute_corrections(np.ones(listed.sum()))
    assert np.average(DURATIONS[listed], weights=weights) == pytest.approx(DURATIONS.mean(), rel=0.015)
