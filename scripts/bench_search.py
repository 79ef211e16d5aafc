"""Time to the same score: SwarmSearchCV beside Optuna, Ray Tune and RandomizedSearchCV.

Every tuner gets the same estimator, distributions, folds, number of candidates and cores. Worker processes and Ray are
started before the clock. The target is the worst of the tuners' median final losses, so that each can reach it.
"""

import argparse
import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from harness import CORE_COUNT, print_table  # isort: skip
import numpy as np
from scipy.stats import loguniform
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold, RandomizedSearchCV, cross_val_score
from sklearn.svm import SVR

import leadtime
from leadtime.backends.ray.embedded import start_embedded_ray

RANGES = {"C": (0.1, 1000), "gamma": (0.001, 10), "epsilon": (0.01, 3)}
DISTRIBUTIONS = {name: loguniform(*bounds) for name, bounds in RANGES.items()}
CV_OPTIONS = {"cv": KFold(5, shuffle=True, random_state=0), "scoring": "neg_mean_squared_error"}
POPULATION = 10

type Data = tuple[np.ndarray, np.ndarray]
type Trace = list[tuple[float, float]]  # time.time(), loss


def run_leadtime(data: Data, candidate_count: int, seed: int) -> Trace:
    trace: Trace = []
    leadtime.SwarmSearchCV(
        SVR(),
        DISTRIBUTIONS,
        population=POPULATION,
        iterations=candidate_count // POPULATION - 1,
        early_stop=False,
        refit=False,
        backend="local",
        n_jobs=CORE_COUNT,
        random_state=seed,
        progress=lambda progress: trace.append((time.time(), progress.best or np.inf)),
        **CV_OPTIONS,
    ).fit(*data)
    return trace


def run_randomized_search(data: Data, candidate_count: int, seed: int) -> Trace:
    """It reports nothing until it ends, so its time is divided among the candidates by their recorded durations."""
    search = RandomizedSearchCV(
        SVR(), DISTRIBUTIONS, n_iter=candidate_count, refit=False, n_jobs=CORE_COUNT, random_state=seed, **CV_OPTIONS
    )
    start_time = time.time()
    results = search.fit(*data).cv_results_
    work = np.cumsum(results["mean_fit_time"] + results["mean_score_time"])
    end_times = start_time + (time.time() - start_time) * work / work[-1]
    return list(zip(end_times, -results["mean_test_score"], strict=True))


def run_optuna(data: Data, candidate_count: int, seed: int) -> Trace:
    """TPE with the median pruner, on threads: the SVR releases the GIL."""
    import optuna

    def run_trial(trial: optuna.Trial) -> float:
        estimator = SVR(**{name: trial.suggest_float(name, *bounds, log=True) for name, bounds in RANGES.items()})
        losses = []
        for step, fold in enumerate(CV_OPTIONS["cv"].split(*data)):
            losses.append(-cross_val_score(estimator, *data, **CV_OPTIONS | {"cv": [fold]})[0])
            trial.report(np.mean(losses), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        trace.append((time.time(), np.mean(losses)))
        return trace[-1][1]

    trace: Trace = []
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(run_trial, candidate_count, n_jobs=CORE_COUNT)
    return trace


def run_ray_tune(data: Data, candidate_count: int, seed: int) -> Trace:
    """Its default search, which is random."""
    from ray import tune

    def run_trial(parameters: dict[str, float]) -> dict[str, float]:
        return {"loss": -cross_val_score(SVR(**parameters), *data, **CV_OPTIONS).mean(), "end_time": time.time()}

    np.random.seed(seed)  # noqa: NPY002  Ray Tune draws from the global generator.
    with TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        results = tune.Tuner(
            run_trial,
            param_space={name: tune.loguniform(*bounds) for name, bounds in RANGES.items()},
            tune_config=tune.TuneConfig(num_samples=candidate_count, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=directory, verbose=0, failure_config=tune.FailureConfig(fail_fast="raise")
            ),
        ).fit()
    return [(result.metrics["end_time"], result.metrics["loss"]) for result in results]


TUNERS = {"leadtime": run_leadtime, "random": run_randomized_search, "optuna": run_optuna, "ray-tune": run_ray_tune}


def collect_traces(run: Callable[[int, int], Trace], options: argparse.Namespace) -> list[np.ndarray]:
    """Return for each seed an array (n, 2) of elapsed seconds and losses."""
    run(POPULATION, 0)  # starts the workers
    traces = []
    for seed in range(options.seeds):
        start_time = time.time()
        traces.append(np.array(run(options.candidates, seed)) - (start_time, 0))
    return traces


def summarize_traces(name: str, traces: list[np.ndarray], target_loss: float) -> dict[str, Any]:
    seconds = [min(trace[trace[:, 1] <= target_loss, 0], default=np.inf) for trace in traces]
    return {
        "tuner": name,
        "median s to target": float(np.median(seconds)),
        "by seed": ", ".join(f"{value:.2f}" for value in seconds),
        "median s in all": float(np.median([trace[:, 0].max() for trace in traces])),
        "median final MSE": compute_final_loss(traces),
    }


def compute_final_loss(traces: list[np.ndarray]) -> float:
    return float(np.median([trace[:, 1].min() for trace in traces]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuners", nargs="+", choices=TUNERS, default=list(TUNERS))
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--candidates", type=int, default=60, help=f"a multiple of {POPULATION}")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    data, traces = make_friedman1(options.rows, noise=1, random_state=0), {}
    for name in options.tuners:
        collect = partial(collect_traces, partial(TUNERS[name], data), options)
        if name == "ray-tune":
            with start_embedded_ray(CORE_COUNT, 2**28, 2**31):
                traces[name] = collect()
        else:
            traces[name] = collect()
    target_loss = max(map(compute_final_loss, traces.values()))
    print(f"{CORE_COUNT} cores, {options.rows} rows, {options.candidates} candidates, target MSE {target_loss:.4g}")
    print_table(summarize_traces(name, each, target_loss) for name, each in traces.items())


if __name__ == "__main__":
    main()
