"""Replays the origins of a backtest concurrently on one backend: each tunes on its export and predicts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from leadtime.backends.protocol import Backend
from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import describe_error
from leadtime.evaluation.backtest import OriginSummary, format_origin
from leadtime.model.outputs import DURATION_COLUMNS
from leadtime.progress import Progress, ProgressCallback
from leadtime.svr.solver import estimate_fit_memory
from leadtime.tables.table import Table
from leadtime.tuning.baselines import MAX_SAMPLES, pack_baseline_fitness, run_baseline
from leadtime.tuning.fit import TunedModel, fit_model
from leadtime.tuning.monitor import RunMonitor
from leadtime.tuning.preparation import put_dataset
from leadtime.workflows.backtest_history import OrderHistory
from leadtime.workflows.scheduler import RunScheduler


class Replay(NamedTuple):
    summary: OriginSummary
    predictions: pd.DataFrame | None = None  # indexed like `OrderHistory.orders`; None if the origin failed
    importance: Mapping[str, float] = {}
    error: Exception | None = None


class OriginScheduler(RunScheduler):
    def __init__(self, history: OrderHistory, backend: Backend, callback: ProgressCallback) -> None:
        super().__init__(backend, callback)
        self._history = history

    def replay_origins(self, origins: list[np.datetime64]) -> list[Replay]:
        """Return one result for each of the ascending `origins`. One that fails is recorded; the others continue."""
        orders = self._history.orders
        origin_indices = np.searchsorted(np.array(origins), orders["start"].to_numpy()) - 1
        runs = (
            partial(self._replay_origin, origin, orders.index[origin_indices == index].to_numpy())
            for index, origin in enumerate(origins)
        )
        return self.run_concurrently(runs, self._history.settings)

    def _replay_origin(self, origin: np.datetime64, rows: np.ndarray) -> Replay:
        export, settings = self._history.build_export(origin)
        summary = OriginSummary(origin=pd.Timestamp(origin).to_pydatetime(), new_order_count=len(rows))
        report = partial(self._report_progress, format_origin(summary.origin))
        try:
            dataset, split = build_dataset(export, settings)
            monitor = RunMonitor(settings, callback=report)
            # The baselines are fitted below, on the hold-out too, as the final model is.
            model_settings = settings.model_copy(update={"baselines": False})
            model = fit_model(dataset, split, model_settings, self._backend, monitor=monitor)
            predictions = self._predict_orders(model, dataset, split, settings, self._history.build_new_orders(rows))
            monitor.report_progress(stage="done")
        except Exception as error:
            report(Progress("failed", 0, settings.iterations + 1, settings.fitness[0]))
            return Replay(summary.model_copy(update={"error": describe_error(error)}), error=error)
        open_count, features = int(dataset.censored.sum()), tuple(model.features)
        update = {"finished_count": len(dataset) - open_count, "open_count": open_count, "features": features}
        importance = model.holdout.importance if model.holdout else {}
        return Replay(summary.model_copy(update=update), predictions.set_axis(rows).assign(origin=origin), importance)

    def _predict_orders(
        self, model: TunedModel, dataset: Dataset, split: Split, settings: Settings, new_orders: Table
    ) -> pd.DataFrame:
        baselines = {}
        if settings.baselines:
            features = dataset.schema.parse_columns(new_orders, list(dataset.features))
            extended, extended_split = _append_test_samples(dataset, split, features, settings.refit)
            shared = put_dataset(extended, self._backend), extended_split, model.preprocessing, settings
            memory = estimate_fit_memory(min(len(dataset), MAX_SAMPLES))
            baselines = {
                name: self._backend.submit(
                    run_baseline, *shared, name, pack_baseline_fitness(settings, name), memory=memory
                )
                for name in settings.compare_with
            }
        predictions = model.predict_table(new_orders)[list(DURATION_COLUMNS)]
        results = self._backend.gather(list(baselines.values()))
        return predictions.assign(**{name: result.test for name, result in zip(baselines, results, strict=True)})


def _append_test_samples(dataset: Dataset, split: Split, features: pd.DataFrame, refit: bool) -> tuple[Dataset, Split]:
    """Return `dataset` followed by samples with `features` and no outcome, and a split that holds out only those."""
    combined = pd.concat([dataset.features, features], ignore_index=True)
    for name in dataset.features.select_dtypes("category"):
        # New levels come last, so that they shift no code.
        combined[name] = pd.api.types.union_categoricals([dataset.features[name], features[name]])
    test = np.arange(len(dataset), len(combined))
    extended = replace(
        Dataset.from_arrays(combined, np.append(dataset.target, np.full(len(test), np.nan))),
        groups=None if dataset.groups is None else np.append(dataset.groups, dataset.groups.max() + 1 + test),
        schema=dataset.schema,
        offset=dataset.offset,
    )
    # The folds index into `train`, so further samples go at its end.
    further = np.setdiff1d(np.flatnonzero(dataset.mature & refit), split.train)
    return extended, replace(split, train=np.append(split.train, further), test=test)
