"""Regressors as ONNX operators."""

import numpy as np

from leadtime.errors import InputError
from leadtime.model.distribution import LEVELS
from leadtime.model.export.graph import Tensor
from leadtime.model.hazard_trees import MIN_BIN_PROBABILITY, HazardTrees
from leadtime.model.linear import LinearRegressor
from leadtime.model.regressor import Regressor
from leadtime.svr.kernels import KernelRegressor

_MAX_ARRAY_BYTES = 2_000_000_000  # A protocol buffer holds 2 GiB.
_AXIS_1 = np.array([1], np.int64)


def export_regressor(regressor: Regressor, X: Tensor) -> Tensor:
    """Return the predictions on the transformed scale, with the shape that `regressor.predict` gives."""
    match regressor:
        case KernelRegressor():
            return _export_svr(regressor, X)
        case LinearRegressor():
            return X @ regressor.coefficients + regressor.intercept
        case HazardTrees():
            return _export_quantiles(regressor, _export_logits(regressor, X))
    raise TypeError(f"No ONNX export is defined for the regressor kind {regressor.kind!r}.")


def _export_logits(trees: HazardTrees, X: Tensor) -> Tensor:
    nodes = (X @ np.zeros((len(trees.shift_coefficients), 1))).to_index() + trees.roots.astype(np.int64)
    split_features, children = (
        X.graph.add_constant(array.ravel().astype(np.int64)) for array in (trees.split_features, trees.children)
    )
    thresholds = X.graph.add_constant(trees.thresholds)
    for _ in trees.unfinished_counts:
        values = X.apply("GatherElements", split_features.apply("Gather", nodes), axis=1)
        nodes = children.apply(
            "Gather", nodes + nodes + values.apply("Greater", thresholds.apply("Gather", nodes)).to_index()
        )
    sums = X.graph.add_constant(trees.values).apply("Gather", nodes).apply("ReduceSum", _AXIS_1, keepdims=0)
    return sums @ trees.basis + trees.base_logits + (X @ trees.shift_coefficients).to_column()


def _export_quantiles(trees: HazardTrees, logits: Tensor) -> Tensor:
    survival = ((logits.apply("Exp") + 1).apply("Log").apply("CumSum", np.array(1, np.int64)) * -1).apply("Exp")
    cdf, bin_count = survival * -1 + 1, len(trees.base_logits)
    is_below = cdf.to_column().apply("Less", LEVELS[:, None]).to_double()
    bins = (is_below @ np.append(np.ones(bin_count - 1), 0)).to_index()
    high, low = (values.apply("GatherElements", bins, axis=1) for values in (cdf, cdf @ np.eye(bin_count, k=1)))
    fractions = ((low * -1 + LEVELS) / (high - low).apply("Max", MIN_BIN_PROBABILITY)).apply("Clip", 0, 1)
    tail = (survival.select_column(-1).to_column() / (1 - LEVELS)).apply("Max", 1).apply("Log") * trees.tail_scale
    lower, widths = (
        bins.graph.add_node("Gather", edges, bins)
        for edges in (trees.lower_edges, trees.upper_edges - trees.lower_edges)
    )
    return lower + widths * fractions + tail


def _export_svr(regressor: KernelRegressor, X: Tensor) -> Tensor:
    if regressor.vectors.nbytes > _MAX_ARRAY_BYTES:
        raise InputError("This model is larger than the 2 GiB that an ONNX file holds. Tune on fewer rows or columns.")
    # A model without vectors is a constant; one vector with a zero coefficient spares runtimes an empty product.
    vectors = regressor.vectors if len(regressor.vectors) else np.zeros((1, regressor.vectors.shape[1]))
    coefficients = regressor.coefficients if len(regressor.vectors) else np.zeros(1)
    center = vectors.mean(axis=0, dtype=float)
    X, vectors = X - center, vectors - center
    squared_norms = (X * X).apply("ReduceSum", _AXIS_1)
    squared = (X @ (-2 * vectors.T) + squared_norms + (vectors**2).sum(axis=1)).apply("Abs")
    distances = squared.apply("Sqrt") if regressor.kernel.power == 1 else squared
    kernel_values = (distances * -regressor.kernel.compute_gamma(regressor.sigma)).apply("Exp")
    return kernel_values @ coefficients + regressor.intercept
