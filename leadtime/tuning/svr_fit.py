"""The tasks that fit the SVR with the parameters that the search selected."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.features.cross_fitting import CrossFittedEncoder
from leadtime.model.ensemble import Member
from leadtime.svr import lowrank, solver
from leadtime.svr.exponential import use_compiled_kernel
from leadtime.svr.kernels import KERNELS, KernelRegressor
from leadtime.tuning.preprocessing import Preprocessing, create_encoder, fit_dataset_encoding
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES
from leadtime.tuning.svr_tasks import compute_tolerance

# The search's tolerance suffices to rank candidates; a fit that is kept or compared uses this fraction of it.
FINAL_TOLERANCE_FACTOR = 0.01


class SvrSpec(NamedTuple):
    """Everything that determines a fit, besides its samples."""

    preprocessing: Preprocessing
    parameters: np.ndarray  # C, epsilon, sigma
    settings: SearchSettings


@dataclass(frozen=True)
class SvrMember(Member):
    regressor: KernelRegressor
    converged: bool
    approximation: str | None = None


def use_compiled_kernels(member: Member) -> Member:
    """Return `member`, with the faster kernel if it is an SVR. A saved model predicts without the compiler."""
    regressor = member.regressor
    return Member(member.encoding, use_compiled_kernel(regressor)) if isinstance(regressor, KernelRegressor) else member


def estimate_final_fit_memory(sample_count: int) -> int:
    return 3 * solver.estimate_fit_memory(sample_count)


def refit_svr(
    dataset: Dataset, spec: SvrSpec, samples: np.ndarray, weights: np.ndarray | None = None, precise: bool = True
) -> SvrMember:
    """Fit on `samples`, which may go beyond the training samples: their levels and ranges are learned too.

    `weights` (samples,) multiply C. Without `precise`, the search's tolerance suffices.
    """
    transform = spec.preprocessing.target_transform
    fresh_encoding = fit_dataset_encoding(dataset, samples, transform, spec.settings.scaling)
    encoder = create_encoder(dataset, samples, transform, spec.preprocessing.encoding.update_from(fresh_encoding))
    return _fit(dataset, spec, encoder, samples, weights, precise)


def fit_training_svr(dataset: Dataset, spec: SvrSpec, split: Split) -> SvrMember:
    """Fit on `split.train`, with the encoding of the search."""
    return _fit(dataset, spec, spec.preprocessing.create_encoder(dataset, split), split.train)


def predict_fold(dataset: Dataset, spec: SvrSpec, split: Split, fit: np.ndarray, validation: np.ndarray) -> np.ndarray:
    """Fit on the sample indices `fit` without a warm start, and return transformed predictions for `validation`."""
    encoder = spec.preprocessing.create_encoder(dataset, split)
    regressor = use_compiled_kernel(_fit(dataset, spec, encoder, fit).regressor)
    return encoder.predict_in_chunks(regressor.predict, validation)


def _fit(
    dataset: Dataset,
    spec: SvrSpec,
    encoder: CrossFittedEncoder,
    samples: np.ndarray,
    weights: np.ndarray | None = None,
    precise: bool = True,
) -> SvrMember:
    y = spec.preprocessing.target_transform.transform(dataset.target[samples])
    C, epsilon, sigma = spec.parameters.tolist()
    kernel = KERNELS[spec.preprocessing.kernel]
    if not solver.is_exact_fit_feasible(len(samples), len(encoder.encoding.term_indices)):
        regressor = lowrank.fit_low_rank(
            lambda indices: encoder.transform(samples[indices]), y, kernel, C, epsilon, sigma, spec.settings.seed
        )
        landmark_count = lowrank.LANDMARK_COUNT
        note = (
            f"The SVR learns from all {len(samples):,} orders through a low-rank kernel of {landmark_count:,} of them."
        )
        return SvrMember(encoder.encoding, regressor, True, note)
    tolerance = compute_tolerance(y)
    # The float64 stage needs a matrix of twice the size, which above this limit would not be cached.
    precise = precise and len(samples) <= MAX_SEARCH_SAMPLES
    regressor, fits = solver.fit_svr(
        encoder.transform(samples),
        y,
        kernel,
        C if weights is None else C * weights / weights.mean(),
        epsilon,
        sigma,
        tolerance=tolerance * (FINAL_TOLERANCE_FACTOR if precise else 1),
        step_limit=spec.settings.step_limit,
        precise=precise,
    )
    return SvrMember(encoder.encoding, regressor, bool(fits.violation[0] <= tolerance))
