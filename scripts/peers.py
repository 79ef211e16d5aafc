"""scikit-learn's SVR on exactly the samples, folds and fitness of a leadtime run."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from harness import CORE_COUNT
from sklearn.svm import SVR

from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.tables.readers import Source, read_table
from leadtime.tuning.preprocessing import Preprocessing
from leadtime.tuning.svr_objective import SVR_PARAMETERS


def create_svr(C: float, epsilon: float, sigma: float, estimator_type: Any = SVR) -> Any:
    """Return an RBF estimator of `estimator_type`, which has the parameters of scikit-learn's `SVR`."""
    svr = estimator_type(C=C, epsilon=epsilon, gamma=1 / (2 * sigma**2))
    return svr.set_params(cache_size=500) if hasattr(svr, "cache_size") else svr


class PeerProblem:
    """The search `space`, the cross-validation `cv` and the encoded training features `X` of a run."""

    def __init__(self, table: Source, overrides: Mapping[str, Any]) -> None:
        settings = Settings.from_layers(overrides)
        dataset, split = build_dataset(read_table(table), settings)
        preprocessing = Preprocessing.fit(dataset, split, settings)
        self.space, self.cv = preprocessing.space, preprocessing.create_problem(dataset, split, settings).cv
        self.X = np.ascontiguousarray(preprocessing.create_encoder(dataset, split).transform(split.train))

    def score_candidates(self, candidates: Any, core_count: int = CORE_COUNT) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores (n,) and CPU seconds (n,) of `candidates`: an (n, 3) array, or rows of a history.

        CPU time, unlike wall time, credits the peer with perfect use of its cores.
        """
        if isinstance(candidates, pd.DataFrame):
            candidates = candidates[list(SVR_PARAMETERS)].to_numpy()
        with ThreadPoolExecutor(core_count) as executor:
            folds = range(len(self.cv.folds))
            futures = [[executor.submit(self._predict_fold, tuple(row), fold) for fold in folds] for row in candidates]
        predictions = np.array([np.concatenate([fit.result()[0] for fit in fits]) for fits in futures])
        seconds = np.array([sum(fit.result()[1] for fit in fits) for fits in futures])
        return self.cv.average_folds(self.cv.compute_fold_scores(predictions))[:, 0], seconds

    def _predict_fold(self, parameters: tuple[float, ...], fold: int) -> tuple[np.ndarray, float]:
        fit, validation = self.cv.folds[fold]
        start_time = time.thread_time()
        predictions = create_svr(*parameters).fit(self.X[fit], self.cv.y[fit]).predict(self.X[validation])
        return predictions, time.thread_time() - start_time
