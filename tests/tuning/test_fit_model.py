"""`fit_model` on plain arrays: no table, directory or report."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.model_selection import KFold

from leadtime import InputError, Model
from leadtime.backends.threads import open_thread_backend
from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.tuning.fit import fit_model

RNG = np.random.default_rng(0)
X = RNG.random((200, 3))
MEDIAN = 10 + 3 * np.sin(4 * X[:, 0]) + 4 * X[:, 1]
TARGET = MEDIAN * RNG.lognormal(0, 0.03, 200)


def fit_arrays(features=X, target=TARGET, train_count=160, **overrides):
    """Fit on the first `train_count` samples, and hold out the others."""
    train, test = np.split(np.arange(len(target)), [train_count])
    split = Split(train, test, list(KFold(4).split(train)))
    settings = SearchSettings(population=6, iterations=3, baselines=False, **overrides)
    with open_thread_backend(1) as backend:
        return fit_model(Dataset.from_arrays(features, target), split, settings, backend)


def test_fit_model_returns_accurate_model_that_survives_saving(tmp_path):
    model, features = fit_arrays(), Dataset.from_arrays(X, TARGET).features
    assert isinstance(model, Model)
    assert (len(model.history.records), model.stop_reason) == (24, "iterations")
    assert np.abs(np.log(model.holdout.outputs["prediction"] / MEDIAN))[160:].mean() < 0.03
    predictions = model.predict(features)
    assert np.abs(np.log(predictions["prediction"] / MEDIAN)).mean() < 0.03
    model.save(tmp_path)
    assert_frame_equal(Model.load(tmp_path).predict(features), predictions, check_exact=True)


def test_fit_model_accepts_empty_holdout():
    model = fit_arrays(train_count=200, refit=False)
    assert model.holdout is None
    predictions = model.predict_features(Dataset.from_arrays(X, TARGET).features)
    assert np.abs(np.log(predictions["prediction"] / MEDIAN)).mean() < 0.03


@pytest.mark.slow
def test_fit_model_without_refit_learns_nothing_from_holdout():
    features, changed_target = Dataset.from_arrays(X, TARGET).features, np.r_[TARGET[:160], 3 * TARGET[160:]]
    first, second = (fit_arrays(target=target, refit=False) for target in (TARGET, changed_target))
    assert_frame_equal(first.predict_features(features), second.predict_features(features), check_exact=True)


def test_fit_model_rejects_constant_features():
    with pytest.raises(InputError, match="No column varies"):
        fit_arrays(features=np.ones_like(X))
