"""Compare the `auto` recipe with tree ensembles and the `shipyard` recipe, on the same held-out samples."""

import argparse
from collections.abc import Iterable, Iterator
from typing import Any

from harness import CORE_COUNT, print_table, run_parts, time_call  # isort: skip
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from tables import TABLES, add_data_directory_option, load_table

import leadtime
from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.evaluation.metrics import DistributionMetrics
from leadtime.features.terms import to_float_array
from leadtime.tables.readers import read_table

DATED_TABLES = ("orders", "production")
SMALL_ROW_COUNT = 130
SMALL_WIDE_TABLES = (("mercedes", 57), ("mercedes", 400), ("orders", 57))  # with the most columns to keep
CUTOFF_QUANTILES = (0.6, 0.7, 0.8, 0.9, 1.0)


def compute_holdout_metrics(frame: pd.DataFrame, settings: dict[str, Any], **overrides: Any) -> DistributionMetrics:
    return leadtime.tune(frame, backend="local", baselines=False, refit=False, **(settings | overrides)).record.test


def encode_for_trees(features: pd.DataFrame) -> np.ndarray:
    """Return the usual encoding for trees: one-hot levels, and dates as a number, a month, a weekday and an hour."""
    parts = []
    for _, column in features.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            parts.append(pd.get_dummies(column.cat.remove_unused_categories(), dummy_na=True).to_numpy(float))
        else:
            parts.append(to_float_array(column))
            if column.dtype.kind == "M":
                parts += [column.dt.month, column.dt.day_of_week, column.dt.hour]
    return np.column_stack(parts)


class TreePeers:
    """Computes the log errors of tree ensembles on a run's columns, split and log target."""

    def __init__(self, frame: pd.DataFrame, settings: dict[str, Any]) -> None:
        dataset, split = build_dataset(read_table(frame), Settings.from_layers(settings))
        mature = np.flatnonzero(dataset.mature)
        self._X = encode_for_trees(dataset.features.iloc[mature])
        self._y = np.log(dataset.target[mature] + dataset.offset)
        self._train, self._test = np.searchsorted(mature, split.train), np.searchsorted(mature, split.test)
        self._folds = [(self._train[fit], self._train[validation]) for fit, validation in split.folds]

    def score_untuned(self) -> dict[str, float]:
        models = {
            "forest": RandomForestRegressor(random_state=0, n_jobs=CORE_COUNT),
            "boosting": HistGradientBoostingRegressor(random_state=0),
        }
        return {name: self._compute_error(model, self._train, self._test) for name, model in models.items()}

    def score_tuned_lightgbm(self, timeout: float) -> float:
        """Tune LightGBM with Optuna for `timeout` seconds, and return its hold-out error."""
        import lightgbm
        import optuna

        def create_model(parameters: dict[str, Any]) -> Any:
            return lightgbm.LGBMRegressor(n_jobs=1, verbose=-1, subsample_freq=1, **parameters)

        def score_trial(trial: optuna.Trial) -> float:
            trial.suggest_categorical("objective", ["l1", "l2"])
            trial.suggest_int("n_estimators", 50, 600, log=True)
            trial.suggest_int("num_leaves", 4, 128, log=True)
            trial.suggest_int("min_child_samples", 2, 50, log=True)
            trial.suggest_float("learning_rate", 0.02, 0.3, log=True)
            trial.suggest_float("colsample_bytree", 0.3, 1)
            trial.suggest_float("subsample", 0.5, 1)
            return np.mean([self._compute_error(create_model(trial.params), *fold) for fold in self._folds])

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(score_trial, timeout=timeout, n_jobs=CORE_COUNT)
        return self._compute_error(create_model(study.best_params), self._train, self._test)

    def _compute_error(self, model: Any, train: np.ndarray, test: np.ndarray) -> float:
        return float(np.abs(model.fit(self._X[train], self._y[train]).predict(self._X[test]) - self._y[test]).mean())


def evaluate_split(frame: pd.DataFrame, settings: dict[str, Any], peers: list[str]) -> dict[str, float]:
    metrics, seconds = time_call(compute_holdout_metrics, frame, settings)
    trees = TreePeers(frame, settings)
    row = {"auto": metrics.log_error, **trees.score_untuned()}
    if "lightgbm" in peers:
        row["lightgbm"] = trees.score_tuned_lightgbm(seconds)
    if "shipyard" in peers:
        row["shipyard"] = compute_holdout_metrics(frame, settings, recipe="shipyard", iterations=20).log_error
    coverage = {"p80 %": 100 * metrics.p80_coverage, "p90 %": 100 * metrics.p90_coverage}
    return row | {"bias": metrics.bias, **coverage, "seconds": seconds}


def summarize_splits(name: str, splits: list[dict[str, float]]) -> dict[str, Any]:
    mean = pd.DataFrame(splits).mean().to_dict()
    ratios = {f"÷ {peer}": mean["auto"] / mean[peer] for peer in ("lightgbm", "shipyard") if peer in mean}
    return {"table": name, **mean, "÷ better trees": mean["auto"] / min(mean["forest"], mean["boosting"]), **ratios}


def evaluate_random_splits(
    options: argparse.Namespace, names: Iterable[str], peers: list[str], **overrides: Any
) -> Iterator[dict[str, Any]]:
    for name in names:
        frame, settings = load_table(options.data_directory, name)
        yield evaluate_seeds(name, frame, settings | overrides, peers, options.first_seed)


def evaluate_seeds(
    name: str, frame: pd.DataFrame, settings: dict[str, Any], peers: list[str], first_seed: int
) -> dict[str, Any]:
    seeds = range(first_seed, first_seed + (10 if len(frame) < 500 else 3))
    splits = [evaluate_split(frame, settings | {"split": "random", "seed": seed}, peers) for seed in seeds]
    return summarize_splits(name, splits)


def benchmark_small_wide_tables(options: argparse.Namespace) -> None:
    def evaluate_sample(name: str, max_columns: int) -> dict[str, Any]:
        frame, settings = load_table(options.data_directory, name, SMALL_ROW_COUNT)
        frame = frame.iloc[:, :max_columns]
        return evaluate_seeds(f"{name}, {frame.shape[1]} columns", frame, settings, [], options.first_seed)

    print_table((evaluate_sample(*sample) for sample in SMALL_WIDE_TABLES), ["÷ better trees"])


def benchmark_random_splits(options: argparse.Namespace) -> None:
    rows = evaluate_random_splits(options, options.tables, options.peers)
    print_table(rows, ["÷ better trees", *(f"÷ {peer}" for peer in options.peers)])


def benchmark_without_drop(options: argparse.Namespace) -> None:
    print_table(evaluate_random_splits(options, DATED_TABLES, [], drop=()))


def benchmark_rolling_splits(options: argparse.Namespace) -> None:
    """Each split has the mature samples that started by a cutoff, and holds out the latest of them."""

    def evaluate_cutoffs(name: str) -> Iterator[dict[str, float]]:
        frame, settings = load_table(options.data_directory, name)
        dataset, _ = build_dataset(read_table(frame), Settings.from_layers(settings))
        provenance = dataset.provenance
        is_mature = provenance.exclusion_reasons == ""
        starts = np.where(is_mature, to_float_array(pd.Series(dataset.start))[provenance.sample_of_row], np.inf)
        for quantile in CUTOFF_QUANTILES:
            yield evaluate_split(frame[starts <= np.quantile(starts[is_mature], quantile)], settings, [])

    print_table(summarize_splits(name, list(evaluate_cutoffs(name))) for name in DATED_TABLES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--peers", nargs="*", choices=["lightgbm", "shipyard"], default=["lightgbm", "shipyard"])
    parser.add_argument("--first-seed", type=int, default=100)
    parts = {
        "random": benchmark_random_splits,
        "wide": benchmark_small_wide_tables,
        "undropped": benchmark_without_drop,
        "rolling": benchmark_rolling_splits,
    }
    run_parts(parts, parser)


if __name__ == "__main__":
    main()
