import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

import leadtime
from leadtime.search.distributions import DistributionSpace

X, y = make_regression(90, 4, noise=5, random_state=0)
SETTINGS = {"population": 4, "iterations": 2, "backend": "local", "n_jobs": 1}


def test_pipeline_scores_match_sklearn_with_groups_and_weights():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", Ridge())])
    distributions = [
        {"model__alpha": stats.loguniform(0.1, 100), "scale": [StandardScaler(), "passthrough"]},
        {"model": [ExtraTreeRegressor()], "model__max_depth": stats.randint(1, 5)},
    ]
    groups, params = np.arange(90) % 9, {"model__sample_weight": np.linspace(1, 2, 90)}
    options = {"cv": GroupKFold(3), "scoring": "neg_mean_absolute_error"}
    search = leadtime.SwarmSearchCV(pipeline, distributions, **options, **SETTINGS).fit(X, y, groups=groups, **params)
    expected = cross_val_score(search.best_estimator_, X, y, groups=groups, params=params, **options)
    assert search.best_score_ == pytest.approx(expected.mean())
    assert {frozenset(candidate) for candidate in search.cv_results_["params"]} == set(map(frozenset, distributions))
    assert search.score(X, y) == pytest.approx(-np.abs(search.predict(X) - y).mean())


def test_resume_repeats_unseeded_estimator_and_splitter_and_rejects_other_data(tmp_path):
    distributions = {"max_depth": [-1, 3, None], "max_features": [0.5, "sqrt"]}
    search = leadtime.SwarmSearchCV(ExtraTreeRegressor(), distributions, cv=KFold(2, shuffle=True), **SETTINGS)
    expected = pd.DataFrame(search.fit(X, y).cv_results_)
    assert (expected["param_max_depth"] == -1).equals(expected["status"] == "failed")
    assert "max_depth" in expected["error"].dropna().iloc[0]
    for _ in range(2):
        search.set_params(out=tmp_path, resume=True).fit(X, y)
        pd.testing.assert_frame_equal(pd.DataFrame(search.cv_results_), expected, check_exact=True)
    with pytest.raises(leadtime.InputError, match="another 'data or cv'"):
        search.fit(X, y + 1)


def test_estimator_error_is_raised_if_all_candidates_fail():
    with pytest.raises(ValueError, match=r"^Invalid parameter 'alfa'"):
        leadtime.SwarmSearchCV(Ridge(), {"alfa": [1]}, **SETTINGS).fit(X, y)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (stats.randint(1, 10_000), [1, 9999]),
        (stats.uniform(2, 3), [2.0, 5.0]),
        (stats.Uniform(a=2, b=5), [2.0, 5.0]),
        (stats.norm(), [-3.0902323, 3.0902323]),
        (range(3), [0, 2]),
    ],
)
def test_corners_map_to_valid_values(values, expected):
    space = DistributionSpace({"p": values}, 0)
    actual = [space.to_dict(row)["p"] for row in space.to_parameters(np.array([[0.0], [1.0]]))]
    assert actual == pytest.approx(expected) and type(actual[0]) is type(expected[0])


@pytest.mark.parametrize("distributions", [{"p": []}, {"p": "ab"}, {"p": 1}, {"p": stats.uniform(0, -1)}, [], None])
def test_invalid_distributions_are_rejected(distributions):
    with pytest.raises(leadtime.InputError, match=r"'p'|param_distributions"):
        DistributionSpace(distributions, 0)
