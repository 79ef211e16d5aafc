"""Finds the members' weights and the point members' margins from out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from leadtime.dataset.snapshot import Snapshot
from leadtime.dataset.survival import estimate_quantiles
from leadtime.features.target_transform import TargetTransform
from leadtime.model.calibration import Calibration, split_into_bands
from leadtime.model.distribution import LEVELS, MEDIAN_INDEX
from leadtime.model.ensemble import Combination, get_median

_LOSS_INDICES = np.searchsorted(LEVELS, [0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95])
_MIN_SAMPLES_PER_BAND = 300
_MIN_WEIGHT = 0.02  # A member below it is not worth its prediction time.
# The weights are pulled towards the prior with the force of this many samples. Over time the pull never vanishes,
# because the best member of one period is often not that of the next.
_RANDOM_PRIOR_SAMPLES, _FORWARD_PRIOR_SAMPLES, _FORWARD_PENALTY = 3, 10, 0.2


@dataclass(frozen=True)
class Validation:
    """The outcomes of validation samples on the transformed scale. Every array has shape (n,)."""

    indices: np.ndarray  # into the samples that were predicted; the others' outcomes are unknown or stale
    y: np.ndarray
    observed: np.ndarray
    limits: np.ndarray  # the largest `y` that the export could show
    weights: np.ndarray

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, samples: np.ndarray, transform: TargetTransform) -> Self:
        """`samples` are the dataset indices of the predicted samples, without repeats."""
        _, indices, positions = np.intersect1d(samples, snapshot.samples, return_indices=True)
        mask = np.isin(np.arange(len(snapshot)), positions)
        weights = snapshot.compute_weights(mask)[positions] if mask.any() else np.empty(0)
        limits = np.full(len(indices), np.inf) if snapshot.truncation else transform.transform(snapshot.ages[positions])
        return cls(
            indices, transform.transform(snapshot.durations[positions]), snapshot.observed[positions], limits, weights
        )

    def compute_loss(self, quantiles: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the mean pinball loss of `quantiles` (n, len(LEVELS)), and its gradient in those at `_LOSS_INDICES`.

        A quantile of min(duration, age) is min(quantile, age), so the loss is proper for open orders too.
        """
        quantiles, limits = quantiles[:, _LOSS_INDICES], self.limits[:, None]
        errors = self.y[:, None] - np.minimum(quantiles, limits)
        slopes = (LEVELS[_LOSS_INDICES] - (errors < 0)) * (self.weights / self.weights.sum() / len(_LOSS_INDICES))[
            :, None
        ]
        return float((slopes * errors).sum()), -slopes * (quantiles < limits)


def fit_combination(
    predictions: Sequence[np.ndarray],
    trend: np.ndarray,
    validation: Validation,
    prior: np.ndarray,
    transform: TargetTransform,
    is_forward: bool,
) -> tuple[Combination, list[float]]:
    """Fit convex weights, shrunk towards `prior` (members,).

    Args:
        predictions: For each member, its medians (m,) or quantiles (m, levels) for the predicted samples.
        trend: (m,) the term that is added to every member.

    Returns:
        The combination of the members followed by the trend, and each member's own loss.
    """
    predictions = [(values.T + trend).T[validation.indices] for values in predictions]
    location = np.column_stack([get_median(values) for values in predictions]) @ prior
    bands = split_into_bands(location, _MIN_SAMPLES_PER_BAND)
    centers = [float(np.median(location[band])) for band in bands]
    margins = np.array([_fit_margins(values, validation, bands) for values in predictions])
    members = np.stack(
        [
            values.reshape(len(location), -1) + _create_calibration(centers, own).compute_margins(location)
            for values, own in zip(predictions, margins, strict=True)
        ],
        axis=2,
    )
    penalty = (_FORWARD_PRIOR_SAMPLES if is_forward else _RANDOM_PRIOR_SAMPLES) / len(
        location
    ) + _FORWARD_PENALTY * is_forward
    weights = _fit_weights(members, validation, prior, penalty)
    calibration = _create_calibration(centers, np.tensordot(weights, margins, 1))
    losses = [validation.compute_loss(members[:, :, k])[0] * transform.scale for k in range(len(prior))]
    return Combination([*weights.tolist(), 1.0], [*weights.tolist(), 0.0], calibration, transform), losses


def _fit_margins(predictions: np.ndarray, validation: Validation, bands: list[np.ndarray]) -> np.ndarray:
    """Return a point member's residual quantiles (bands, levels) around their median; zeros for other members."""
    if predictions.ndim == 2:
        return np.zeros((len(bands), len(LEVELS)))
    residuals, observed, weights = validation.y - predictions, validation.observed, validation.weights
    quantiles = np.array([estimate_quantiles(residuals[band], observed[band], weights[band], LEVELS) for band in bands])
    return quantiles - quantiles[:, MEDIAN_INDEX, None]


def _create_calibration(centers: list[float], margins: np.ndarray) -> Calibration:
    return Calibration(levels=LEVELS.tolist(), band_centers=centers, margins=margins.tolist())


def _fit_weights(members: np.ndarray, validation: Validation, prior: np.ndarray, penalty: float) -> np.ndarray:
    """Minimize the relative loss of `members` (n, levels, members) + `penalty` × |weights - prior|² on the simplex."""
    reference, scored = validation.compute_loss(members @ prior)[0] + 1e-12, members[:, _LOSS_INDICES]

    def compute_objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slopes = validation.compute_loss(members @ weights)
        gradient = np.tensordot(slopes, scored) / reference + 2 * penalty * (weights - prior)
        return loss / reference + penalty * float(((weights - prior) ** 2).sum()), gradient

    simplex = {"bounds": [(0, 1)] * len(prior), "constraints": {"type": "eq", "fun": lambda weights: weights.sum() - 1}}
    weights = minimize(compute_objective, prior, jac=True, method="SLSQP", tol=1e-6, **simplex).x
    weights[weights < _MIN_WEIGHT] = 0
    return weights / weights.sum()
