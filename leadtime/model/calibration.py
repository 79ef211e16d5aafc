"""The margins that turn a point prediction into quantiles, from out-of-fold residuals."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from leadtime.features.target_transform import TargetTransform
from leadtime.model.distribution import LEVELS

MIN_SAMPLES_PER_BAND = 150
MAX_BAND_COUNT = 8


class Calibration(BaseModel, frozen=True):
    """Residuals depend on the prediction's size, so each statistic is given per band and interpolated."""

    levels: list[float]
    band_centers: list[float]  # each band's median prediction, on the transformed scale
    margins: list[list[float]]  # (bands, levels): the amount to add on that scale
    mean_ratios: list[float] | None = None  # sum of actual values ÷ sum of predictions; None integrates the quantiles

    @classmethod
    def fit(cls, predictions: np.ndarray, actual: np.ndarray, transform: TargetTransform) -> Self:
        """Fit to out-of-fold `predictions` (n,) on the transformed scale, and uncensored `actual` durations (n,).

        The prediction itself stays the median.
        """
        bands = split_into_bands(predictions)
        residuals, durations = transform.transform(actual) - predictions, transform.to_durations(predictions)
        totals = [[(values[band] + transform.offset).sum() for values in (actual, durations)] for band in bands]
        # Weibull's plotting positions, k / (n + 1), cover a new sample at the stated rate.
        margins = np.array([np.quantile(residuals[band], LEVELS, method="weibull") for band in bands])
        return cls(
            levels=LEVELS.tolist(),
            band_centers=[np.median(predictions[band]) for band in bands],
            margins=np.where(margins * (LEVELS - 0.5) > 0, margins, 0).tolist(),
            mean_ratios=[actual_total / total if total else 1.0 for actual_total, total in totals],
        )

    def compute_margins(self, predictions: np.ndarray) -> np.ndarray:
        """Map transformed `predictions` (n,) to margins (n, levels)."""
        return np.column_stack(
            [np.interp(predictions, self.band_centers, column) for column in zip(*self.margins, strict=True)]
        )

    def compute_means(self, predictions: np.ndarray, transform: TargetTransform) -> np.ndarray | None:
        if self.mean_ratios is None:
            return None
        ratios = np.interp(predictions, self.band_centers, self.mean_ratios)
        return np.maximum((transform.to_durations(predictions) + transform.offset) * ratios - transform.offset, 0)


def split_into_bands(predictions: np.ndarray, min_band_size: int = MIN_SAMPLES_PER_BAND) -> list[np.ndarray]:
    """Return masks that split the samples into bands of about equal size, by ascending prediction."""
    band_count = int(np.clip(len(predictions) // min_band_size, 1, MAX_BAND_COUNT))
    edges = np.unique(np.quantile(predictions, np.arange(1, band_count) / band_count))
    band_indices = np.searchsorted(edges, predictions)
    return [band_indices == index for index in np.unique(band_indices)]
