"""Fitted boosted trees that predict the hazard in each bin of a grid over the transformed duration."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from leadtime.model.distribution import LEVELS

_CHUNK_ENTRIES = 50_000  # samples × trees; few enough to stay in the processor's cache
MIN_BIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class HazardTrees:
    """The logit of each bin's hazard is `base_logits`, plus a linear shift, plus the leaves' values times `basis`.

    The nodes of all trees share one numbering. A leaf is its own child, so all paths can take the same number of steps.
    """

    kind: ClassVar[str] = "hazard_trees"
    predicts_quantiles: ClassVar[bool] = True

    roots: np.ndarray  # (trees,)
    split_features: np.ndarray  # (nodes,)
    thresholds: np.ndarray  # (nodes,); a greater value goes to the second child
    children: np.ndarray  # (nodes, 2)
    values: np.ndarray  # (nodes, basis size)
    basis: np.ndarray  # (basis size, bins)
    base_logits: np.ndarray  # (bins,)
    shift_coefficients: np.ndarray  # (p,)
    lower_edges: np.ndarray  # (bins,); the distribution is uniform within a bin
    upper_edges: np.ndarray  # (bins,)
    tail_scale: float  # of the exponential tail above the last bin

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Map encoded features (n, p) to quantiles (n, len(LEVELS)) on the transformed scale."""
        quantiles, step = np.empty((len(X), len(LEVELS))), max(_CHUNK_ENTRIES // len(self.roots), 1)
        for first in range(0, len(X), step):
            rows = slice(first, first + step)
            quantiles[rows] = self._to_quantiles(self.compute_logits(X[rows]))
        return quantiles

    def compute_logits(self, X: np.ndarray) -> np.ndarray:
        """Map encoded features (n, p) to the logits of the hazards (n, bins)."""
        flat_X, row_offsets = X.ravel(), np.arange(len(X)) * X.shape[1]
        nodes = np.repeat(self.roots[:, None], len(X), axis=1)
        for tree_count in self.unfinished_counts:
            active = nodes[:tree_count]
            is_greater = flat_X.take(self.split_features.take(active) + row_offsets) > self.thresholds.take(active)
            nodes[:tree_count] = self.children.take(2 * active + is_greater)
        sums = self.values.take(nodes, axis=0).sum(axis=0)
        return self.base_logits + (X @ self.shift_coefficients)[:, None] + sums @ self.basis

    @cached_property
    def unfinished_counts(self) -> list[int]:
        """For each step, how many leading trees hold every path that goes on. Deep trees are stored first."""
        counts, nodes, trees = [], self.roots, np.arange(len(self.roots))
        while (is_split := self.children[nodes, 0] != nodes).any():
            nodes, trees = self.children[nodes[is_split]].ravel(), trees[is_split].repeat(2)
            counts.append(int(trees.max()) + 1)
        return counts

    def _to_quantiles(self, logits: np.ndarray) -> np.ndarray:
        cdf = 1 - np.cumprod(1 / (1 + np.exp(logits)), axis=1)
        bins = (cdf[:, None, :-1] < LEVELS[:, None]).sum(axis=2)
        high = np.take_along_axis(cdf, bins, axis=1)
        low = np.where(bins > 0, np.take_along_axis(cdf, bins - 1, axis=1), 0)
        fractions = ((LEVELS - low) / np.maximum(high - low, MIN_BIN_PROBABILITY)).clip(0, 1)
        tail = self.tail_scale * np.log(np.maximum((1 - cdf[:, -1:]) / (1 - LEVELS), 1))
        return self.lower_edges[bins] + (self.upper_edges - self.lower_edges)[bins] * fractions + tail

    def get_state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state)
