"""An ensemble and its predictive distribution as ONNX operators."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np

from leadtime.features.target_transform import MAX_EXPONENT, TargetTransform
from leadtime.model.distribution import MEAN_WEIGHTS, MEDIAN_INDEX, MIN_TAIL_SCALE, TAIL_INDEX, TAIL_WIDTH
from leadtime.model.ensemble import Ensemble
from leadtime.model.export.encoding import export_encoding
from leadtime.model.export.graph import Tensor
from leadtime.model.export.regressors import export_regressor
from leadtime.model.outputs import DEFAULT_QUANTILES


def export_ensemble(ensemble: Ensemble, columns: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a tensor (samples,) for each of `DURATION_COLUMNS`, as `Combination.combine` computes them."""
    combination, locations, spreads = ensemble.combination, [], []
    calibration, transform = combination.calibration, combination.target_transform
    graph = next(iter(columns.values())).graph
    weights = zip(combination.location_weights, combination.spread_weights, strict=True)
    for member, (location_weight, spread_weight) in zip(ensemble.members, weights, strict=True):
        if member.encoding.terms:
            predictions = export_regressor(member.regressor, export_encoding(member.encoding, columns))
        else:
            predictions = graph.add_constant(member.regressor.predict(np.empty((1, 0))))
        median = predictions
        if member.regressor.predicts_quantiles:
            median = predictions.select_column(MEDIAN_INDEX)
            spreads.append((predictions - median.to_column()) * spread_weight)
        locations.append(median * location_weight)
    location = reduce(add, locations)
    margins = location.interpolate(calibration.band_centers, np.array(calibration.margins))
    quantiles = reduce(add, spreads, location.to_column() + margins)
    durations = _to_durations(quantiles, transform)
    if calibration.mean_ratios is None:
        last = quantiles.select_column(-1)
        tail = last + ((last - quantiles.select_column(TAIL_INDEX)) / TAIL_WIDTH).apply("Max", MIN_TAIL_SCALE)
        mean = durations @ MEAN_WEIGHTS[:-1] + _to_durations(tail, transform) * MEAN_WEIGHTS[-1]
    else:
        ratios = location.interpolate(calibration.band_centers, np.array(calibration.mean_ratios))
        mean = ((_to_durations(location, transform) + transform.offset) * ratios - transform.offset).apply("Max", 0)
    upper = {
        name: durations.select_column(calibration.levels.index(level)) for name, level in DEFAULT_QUANTILES.items()
    }
    return {"prediction": durations.select_column(calibration.levels.index(0.5)), "mean": mean, **upper}


def _to_durations(values: Tensor, transform: TargetTransform) -> Tensor:
    durations = values * transform.scale + transform.center
    if transform.logarithmic:
        durations = durations.apply("Min", MAX_EXPONENT).apply("Exp") - transform.offset
    return durations.apply("Max", transform.minimum)
