"""The finished orders that a run learned from, and the search for those most similar to a new one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.dataset import Dataset, Provenance
from leadtime.features.encoding import Encoding
from leadtime.model.ensemble import Ensemble
from leadtime.storage.artifacts import Artifact, ArtifactDirectory

SIMILAR_ORDER_COUNT = 5
MAX_ORDER_COUNT = 10_000
_MAX_ENCODED_ENTRIES = 5_000_000
_MAX_LABEL_LENGTH = 100
_CHUNK_ROW_COUNT = 50  # keeps the distances in the processor's cache
_RECORD_COLUMNS = ["order", "start", "end", "duration"]
# Keeps a user's header apart from `_RECORD_COLUMNS`.
_FEATURE_PREFIX = "feature:"


@dataclass(frozen=True, eq=False)
class PastOrders:
    """The user's own rows, which is why they are stored beside the model and not in it.

    Attributes:
        frame: The latest order first: its number as `order`, `start`, `end`, `duration`, and its features.
        encoding: The model's weighted encoding, in which distance is measured.
    """

    frame: pd.DataFrame
    encoding: Encoding

    @classmethod
    def from_dataset(cls, dataset: Dataset, ensemble: Ensemble) -> Self:
        """Keep the latest finished samples of `dataset`, which was built from a table."""
        assert dataset.provenance is not None
        encoding = ensemble.members[0].encoding
        indices = np.flatnonzero(~dataset.censored)
        if dataset.start is not None:
            indices = indices[np.argsort(dataset.start[indices], kind="stable")]
        indices = indices[::-1][: min(MAX_ORDER_COUNT, _MAX_ENCODED_ENTRIES // (len(encoding.term_indices) or 1))]
        samples, first_rows = np.unique(dataset.provenance.sample_of_row, return_index=True)
        rows = first_rows[np.searchsorted(samples, indices)]
        no_dates = np.full(len(indices), "NaT", "datetime64[us]")
        records = {
            "order": _get_order_labels(dataset.provenance, rows),
            "start": no_dates if dataset.start is None else dataset.start[indices],
            "end": no_dates if dataset.end is None else dataset.end[indices],
            "duration": dataset.target[indices],
        }
        features = dataset.features[encoding.columns].iloc[indices].reset_index(drop=True)
        for name in features.select_dtypes("category"):
            features[name] = features[name].cat.remove_unused_categories()
        return cls(pd.concat([pd.DataFrame(records), features.add_prefix(_FEATURE_PREFIX)], axis=1), encoding)

    @classmethod
    def from_directory(cls, directory: ArtifactDirectory, ensemble: Ensemble) -> Self | None:
        """Return None for a run of format 1, and for a model without its run."""
        if not directory.exists(Artifact.ORDERS):
            return None
        return cls(directory.read_frame(Artifact.ORDERS), ensemble.members[0].encoding)

    def find_similar(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the records of the nearest orders, nearest first, indexed by the position in `features`."""
        points, norms = self._points
        lines, count = self._lines_of_order, min(SIMILAR_ORDER_COUNT, self._order_count)
        nearest = np.empty((len(features), count), int)
        for rows in self.encoding.split_rows(len(features)):
            queries = -2 * self.encoding.transform(features.iloc[rows])
            for first in range(0, len(queries), _CHUNK_ROW_COUNT):
                # Squared distances, less each query's own norm, which does not change their order.
                distances = queries[first : first + _CHUNK_ROW_COUNT] @ points.T
                distances += norms
                for rank in range(count):
                    nearest[rows][first : first + _CHUNK_ROW_COUNT, rank] = indices = distances.argmin(axis=1)
                    for distance_row, index in zip(distances, indices, strict=True):
                        distance_row[lines[index]] = np.inf
        return self.frame[_RECORD_COLUMNS].iloc[nearest.ravel()].set_axis(np.arange(len(features)).repeat(count))

    def format_similar(self, features: pd.DataFrame) -> list[str]:
        """Return a text such as "PO-17 took 21; PO-4 took 18" for each row of `features`."""
        similar = self.find_similar(features)
        pairs = zip(similar["order"].tolist(), similar["duration"].tolist(), strict=True)
        texts = np.array([f"{order} took {duration:.5g}" for order, duration in pairs], object)
        return ["; ".join(row) for row in texts.reshape(len(features), -1)]

    @cached_property
    def _order_count(self) -> int:
        return self.frame["order"].nunique()

    @cached_property
    def _lines_of_order(self) -> list[np.ndarray]:
        """For each row of `frame`, all rows with its order number, so that an order is listed once."""
        indices = self.frame.groupby("order", sort=False).indices
        return [np.asarray(indices[order]) for order in self.frame["order"].tolist()]

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        """The encoded features and their squared norms, which rise slightly so that the latest order wins a tie."""
        features = self.frame.drop(columns=_RECORD_COLUMNS).rename(columns=lambda name: name[len(_FEATURE_PREFIX) :])
        points = self.encoding.transform(features)
        return points, (points**2).sum(axis=1) + 1e-11 * np.arange(len(points))


def _get_order_labels(provenance: Provenance, rows: np.ndarray) -> pd.Series:
    """Return the order number at each of `rows`, or a text such as "row 17" where there is none."""
    labels = "row " + pd.Series(provenance.line_numbers[rows]).astype(str)
    if provenance.order_numbers is None:
        return labels
    numbers = provenance.order_numbers.iloc[rows].reset_index(drop=True)
    return numbers.str[:_MAX_LABEL_LENGTH].mask(numbers.fillna("") == "", labels)
