"""The members of the ensemble, and the stateless tasks that fit them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.features.encoding import Encoding
from leadtime.model.ensemble import Member
from leadtime.tuning.ensemble.boosting import BoostingParameters, fit_booster
from leadtime.tuning.ensemble.training_set import TrainingSet, find_start_terms
from leadtime.tuning.preprocessing import Preprocessing
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES
from leadtime.tuning.svr_fit import SvrSpec, refit_svr, use_compiled_kernels

SVR, LINEAR = "svr", "linear"
# Over time the boosters lead, since they alone follow the latest orders. On random folds the SVR does.
FORWARD_PRIOR = {SVR: 0.1, "smooth_trees": 0.72, "sharp_trees": 0.15, LINEAR: 0.03}
RANDOM_PRIOR = {SVR: 0.35, "smooth_trees": 0.3, "sharp_trees": 0.2, LINEAR: 0.15}
DEFAULT_CAPACITY = 0.25
# With fewer samples per term, the SVR's term weights fit the validation samples well enough to flatter its errors.
_MIN_SAMPLES_PER_TERM = 25


class BoosterFamily(NamedTuple):
    """Boosters whose parameters follow one geometric path, from `default` to `flexible` at capacity 0.75."""

    default: BoostingParameters
    flexible: BoostingParameters
    uses_start: bool

    def get_parameters(self, capacity: float) -> BoostingParameters:
        exponent = (capacity - DEFAULT_CAPACITY) / 0.5
        return BoostingParameters(
            *(low * (high / low) ** exponent for low, high in zip(self.default, self.flexible, strict=True))
        )


BOOSTERS = {
    "smooth_trees": BoosterFamily(
        BoostingParameters(0.06, 16, 10, 10, 100), BoostingParameters(0.14, 24, 6, 5, 80), False
    ),
    "sharp_trees": BoosterFamily(BoostingParameters(0.11, 32, 5, 5, 50), BoostingParameters(0.25, 32, 4, 2, 60), True),
}


class MemberFit(NamedTuple):
    member: Member | None  # None in an inner fold, where only the predictions matter
    predictions: np.ndarray  # for the fold's validation samples


def fit_and_predict(
    fit: Callable[..., Member],
    training: TrainingSet,
    dataset: Dataset,
    samples: np.ndarray,
    keep: bool,
    *arguments: Any,
) -> MemberFit:
    """Call `fit(training, *arguments)`, and predict the dataset's `samples`. The member is returned only if `keep`."""
    member = fit(training, *arguments)
    return MemberFit(member if keep else None, use_compiled_kernels(member).predict(dataset.features.iloc[samples]))


def get_trend(training: TrainingSet) -> Member:
    return training.trend


def fit_booster_member(training: TrainingSet, name: str, capacity: float, seed: int) -> Member:
    return fit_booster(training, BOOSTERS[name].get_parameters(capacity), BOOSTERS[name].uses_start, seed)


def fit_svr_member(training: TrainingSet, spec: SvrSpec, is_inner_fold: bool) -> Member:
    """Fit the SVR to all samples of `training`, with each open order at its expected duration."""
    dataset, samples, preprocessing = training.dataset, np.arange(len(training.dataset)), spec.preprocessing
    if is_inner_fold and training.is_forward:
        samples = samples[-MAX_SEARCH_SAMPLES:]
    is_learned = spec.settings.learn_weights or spec.settings.select != "none"
    min_samples = _MIN_SAMPLES_PER_TERM * spec.settings.effort * len(dataset.schema.features)
    if (
        is_inner_fold
        and is_learned
        and len(samples) < min_samples
        and dataset.features.iloc[samples].nunique().max() > 1
    ):
        spec = _relearn_preprocessing(dataset, samples, spec, training.is_forward)
        preprocessing = spec.preprocessing
    if training.is_truncated:
        is_start = find_start_terms(preprocessing.encoding, dataset.start_column)
        terms = [term for term, excluded in zip(preprocessing.encoding.terms, is_start, strict=True) if not excluded]
        spec = spec._replace(preprocessing=preprocessing.model_copy(update={"encoding": Encoding(terms=terms)}))
    return refit_svr(dataset, spec, samples, training.weights[samples], precise=False)


def _relearn_preprocessing(dataset: Dataset, samples: np.ndarray, spec: SvrSpec, is_forward: bool) -> SvrSpec:
    """Select and weight the columns on `samples` alone. Sigma keeps its ratio to the typical distance."""
    settings, original = spec.settings.model_copy(update={"kernel": spec.preprocessing.kernel}), spec.preprocessing
    fresh = Preprocessing.fit(
        dataset,
        Split(samples, samples[:0], [], "time" if is_forward else "random"),
        settings,
        original.target_transform,
    )
    return SvrSpec(fresh, spec.parameters * [1, 1, fresh.space.low[2] / original.space.low[2]], spec.settings)
