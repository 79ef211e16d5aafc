"""Compare our search with other tuners that drive scikit-learn's SVR, on the same search space and folds."""

import argparse
import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from harness import CORE_COUNT, print_table, run_parts, time_call  # isort: skip
import numpy as np
import optuna
import pandas as pd
from peers import PeerProblem, create_svr
from sklearn.model_selection import cross_val_score
from tables import PAPER_ROW_COUNT, SPEED_TABLES, add_data_directory_option, load_table

import leadtime
from leadtime.backends.ray.embedded import start_embedded_ray
from leadtime.tuning.svr_objective import SVR_PARAMETERS

SEWING_TABLE = Path(__file__).parents[1] / "configs" / "data" / "synthetic_sewing.csv"
SEWING_ITERATIONS = 200
TRIAL_COUNT = 100
# The target score is Optuna's best score times this factor.
TARGET_SCORE_FACTOR = 1.002
SEARCH_OVERRIDES = {
    "ours": {},
    "our PSO of 6": {"optimizer": "pso", "population": 6},
    "our TPE": {"optimizer": "tpe", "population": 2},
}

type Trace = list[tuple[float, float]]  # elapsed seconds, score


class TracingObjective:
    """Scores one candidate at a time, with its folds in parallel. Elapsed time assumes perfect use of the cores.

    After `timeout` seconds, or once `target_score` is reached, it returns the last score without fitting.
    """

    def __init__(self, problem: PeerProblem, timeout: float = np.inf, target_score: float = -np.inf) -> None:
        self._problem, self._timeout, self._target_score = problem, timeout, target_score
        self.trace: Trace = [(0.0, np.inf)]

    def __call__(self, point: np.ndarray) -> float:
        elapsed_seconds, last_score = self.trace[-1]
        if elapsed_seconds > self._timeout or last_score <= self._target_score:
            return last_score
        (score,), (seconds,) = self._problem.score_candidates(self._problem.space.to_parameters(np.array([point])))
        self.trace.append((elapsed_seconds + seconds / CORE_COUNT, score))
        return score


def run_optuna(problem: PeerProblem) -> Trace:
    objective, study = TracingObjective(problem), optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(lambda trial: objective([trial.suggest_float(name, 0, 1) for name in SVR_PARAMETERS]), TRIAL_COUNT)
    return objective.trace


def run_mealpy(
    objective: Callable[[np.ndarray], float], dimension_count: int, generation_count: int, **options: float
) -> None:
    from mealpy import PSO, FloatVar

    bounds = FloatVar(lb=[0.0] * dimension_count, ub=[1.0] * dimension_count)
    optimizer = PSO.OriginalPSO(epoch=generation_count, pop_size=20, **options)
    optimizer.solve({"obj_func": objective, "bounds": bounds, "minmax": "min", "log_to": None}, seed=0)


def run_ray_tune(problem: PeerProblem, timeout: float, target_score: float, storage_directory: Path) -> Trace:
    """Run Ray Tune's default search, which is random."""
    from ray import cloudpickle, tune

    for module in ("peers", "harness"):
        cloudpickle.register_pickle_by_value(__import__(module))

    def run_trial(point: dict[str, float]) -> dict[str, float]:
        parameters = problem.space.to_parameters(np.array([[point[name] for name in SVR_PARAMETERS]]))
        return {"score": problem.score_candidates(parameters, core_count=1)[0][0], "end_time": time.time()}

    class TargetScoreStopper(tune.Stopper):
        is_reached = False

        def __call__(self, _trial: str, result: dict[str, float]) -> bool:
            self.is_reached |= result["score"] <= target_score
            return False

        def stop_all(self) -> bool:
            return self.is_reached

    with start_embedded_ray(CORE_COUNT, 2**28, 2**31), redirect_stdout(io.StringIO()):
        start_time = time.time()
        np.random.seed(0)  # noqa: NPY002  Ray Tune draws from the global generator.
        results = tune.Tuner(
            run_trial,
            param_space={name: tune.uniform(0, 1) for name in SVR_PARAMETERS},
            tune_config=tune.TuneConfig(num_samples=TRIAL_COUNT, time_budget_s=timeout, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=str(storage_directory), verbose=0, stop=TargetScoreStopper()),
        ).fit()
    completed = [result.metrics for result in results if "end_time" in (result.metrics or ())]
    return [(metrics["end_time"] - start_time, metrics["score"]) for metrics in completed]


def run_leadtime(frame: pd.DataFrame, settings: dict[str, Any], target_score: float) -> Trace:
    trace, start_time = [], time.perf_counter()

    def record_progress(progress: leadtime.Progress) -> None:
        trace.append((time.perf_counter() - start_time, progress.best or np.inf))
        if trace[-1][1] <= target_score or progress.stage == "finishing":
            raise InterruptedError

    with suppress(InterruptedError):
        leadtime.tune(frame, progress=record_progress, backend="local", baselines=False, iterations=50, **settings)
    return trace


def find_time_to_score(trace: Trace, target_score: float) -> float:
    """Return the seconds until `trace` first reaches `target_score`, or infinity if it never does."""
    return min((seconds for seconds, score in trace if score <= target_score), default=np.inf)


def benchmark_quality(options: argparse.Namespace) -> None:
    def measure_table(name: str) -> dict[str, Any]:
        frame, settings = load_table(options.data_directory, name, options.rows)
        settings |= {"recipe": "shipyard", "select": "none"}
        problem = PeerProblem(frame, settings)
        trace = run_optuna(problem)
        target_score, optuna_seconds = TARGET_SCORE_FACTOR * min(score for _, score in trace), trace[-1][0]
        row = {
            "table": name,
            "target score": target_score,
            "Optuna, s": find_time_to_score(trace, target_score),
            f"its {TRIAL_COUNT} trials, s": optuna_seconds,
        }
        for label, overrides in SEARCH_OVERRIDES.items():
            trace = run_leadtime(frame, settings | overrides, target_score)
            row[f"{label}, s"] = find_time_to_score(trace, target_score)
        row["ratio"] = row["Optuna, s"] / row["ours, s"]
        if options.others:
            objective = TracingObjective(problem, optuna_seconds, target_score)
            run_mealpy(objective, len(SVR_PARAMETERS), TRIAL_COUNT // 20 - 1)
            row["mealpy, s"] = find_time_to_score(objective.trace, target_score)
            trace = run_ray_tune(problem, optuna_seconds, target_score, options.temporary_directory)
            row["Ray Tune, s"] = find_time_to_score(trace, target_score)
        return row

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print_table(map(measure_table, options.tables))


def benchmark_sewing(options: argparse.Namespace) -> None:
    settings = {"recipe": "sewing", "target": "standard_time", "iterations": SEWING_ITERATIONS}
    problem, peer_scores = PeerProblem(SEWING_TABLE, settings), []

    def score_point(point: np.ndarray) -> float:
        svr, cv = create_svr(*problem.space.to_parameters(point[None])[0]), problem.cv
        errors = cross_val_score(svr, problem.X, cv.y, cv=cv.folds, scoring="neg_mean_squared_error")
        peer_scores.append(-errors.mean() * cv.target_transform.scale**2)
        return peer_scores[-1]

    _, peer_seconds = time_call(run_mealpy, score_point, 2, SEWING_ITERATIONS, c1=1.5, c2=1.5)

    def measure_run(baselines: bool) -> dict[str, Any]:
        runs = [time_call(leadtime.tune, SEWING_TABLE, baselines=baselines, workers=1, **settings) for _ in range(3)]
        median_seconds = float(np.median([seconds for _, seconds in runs]))
        return {
            "with baselines": str(baselines),
            "ours, s": median_seconds,
            "mealpy, s": peer_seconds,
            "ratio": peer_seconds / median_seconds,
            "our MSE": runs[0][0].record.cv.score,
            "mealpy's": min(peer_scores),
        }

    print_table(map(measure_run, (False, True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--tables", nargs="+", choices=SPEED_TABLES, default=SPEED_TABLES)
    parser.add_argument("--rows", type=int, default=PAPER_ROW_COUNT)
    parser.add_argument("--others", action=argparse.BooleanOptionalAction, default=True, help="mealpy and Ray Tune")
    run_parts({"quality": benchmark_quality, "sewing": benchmark_sewing}, parser)


if __name__ == "__main__":
    main()
