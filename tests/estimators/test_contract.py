import pytest
from scipy.stats import loguniform
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator

import leadtime

# scikit-learn's own SVR also fails these two: they require more precision than the solver's tolerance gives.
EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "solved to a tolerance" for kind in ("dense", "sparse")
}
SMALL_SEARCH = {"population": 2, "iterations": 0, "cv": 2, "n_jobs": 1}


@pytest.mark.parametrize(
    "estimator",
    [
        leadtime.SVR(),
        leadtime.SVR(kernel="laplace"),
        leadtime.SwarmSVR(population=4, iterations=1, cv=3, learn_weights=False),
        leadtime.SwarmSearchCV(Ridge(), {"alpha": loguniform(0.01, 1)}, **SMALL_SEARCH),
        leadtime.ForestSelector(3),
        leadtime.GreySelector(),
    ],
    ids=lambda estimator: repr(estimator).partition("\n")[0],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.slow
def test_estimator_passes_sklearn_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None)
    assert {check["check_name"]: check["exception"] for check in results if check["status"] == "failed"} == {}
