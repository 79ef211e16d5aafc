"""The result of the fits that follow a search."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leadtime.model.calibration import Calibration
from leadtime.model.ensemble import Ensemble
from leadtime.tuning.result import MemberSummary


class FinalFit(NamedTuple):
    ensemble: Ensemble
    holdout_ensemble: Ensemble  # it has not seen `split.test`
    samples: np.ndarray  # those that `ensemble` learned from
    calibration_count: int  # the number of out-of-fold predictions behind its quantiles
    members: list[MemberSummary]
    stale_fraction: float = 0.0
    approximations: Sequence[str] = ()


class StoredCombination(NamedTuple):
    weights: Mapping[str, float]  # by member
    calibration: Calibration
