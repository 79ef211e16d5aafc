"""Compare one cold fit, and a million predictions, with scikit-learn and scikit-learn-intelex, on one core each."""

import argparse
import multiprocessing
import resource
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

from harness import print_table, run_parts, time_call  # isort: skip
import numpy as np
from peers import PeerProblem, create_svr
from scipy.stats import qmc
from sklearn.svm import SVR
from tables import add_data_directory_option, load_table

import leadtime

SHIPYARD = {"recipe": "shipyard", "select": "none", "test_share": 0.01}
TRAINING_ROW_COUNT = 3823  # 80 % of the paper's table
PREDICTION_ROW_COUNT = 1_000_000
# scikit-learn predicts only this many rows, and its time is extrapolated.
PEER_PREDICTION_ROW_COUNT = 20_000


def load_california(options: argparse.Namespace) -> tuple[PeerProblem, np.ndarray, np.ndarray]:
    """Return the problem, and its encoded features and transformed target, shuffled."""
    frame, settings = load_table(options.data_directory, "california", max_rows=30_000)
    problem = PeerProblem(frame, settings | SHIPYARD)
    permutation = np.random.default_rng(0).permutation(len(problem.X))
    return problem, problem.X[permutation], problem.cv.y[permutation]


def time_fit(library: str, parameters: np.ndarray, X: np.ndarray, y: np.ndarray) -> float:
    if library == "intelex":
        import daal4py
        from sklearnex.svm import SVR as estimator_type

        daal4py.daalinit(1)
    else:
        estimator_type = leadtime.SVR if library == "leadtime" else SVR
    # A short fit is timed up to three times, so that the minimum excludes imports and the fork.
    durations = [time_call(create_svr(*parameters, estimator_type).fit, X, y)[1]]
    while len(durations) < 3 and min(durations) < 1:
        durations.append(time_call(create_svr(*parameters, estimator_type).fit, X, y)[1])
    return min(durations)


def time_fit_in_subprocess(timeout: float, *arguments: Any) -> float:
    """Return `time_fit(*arguments)`, or `timeout` if the subprocess had to be terminated."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(time_fit, arguments).get(timeout + 3)
        except multiprocessing.TimeoutError:
            return timeout


def benchmark_fit(options: argparse.Namespace) -> None:
    import sklearnex  # noqa: F401  Imported before the forks, so that it does not count toward a timeout.

    problem, X, y = load_california(options)
    candidates = problem.space.to_parameters(qmc.Sobol(3, seed=0).random(options.points))

    def measure_fits(row_count: int) -> dict[str, Any]:
        ratios, timeout_count, subset = [], 0, (X[:row_count], y[:row_count])
        durations = [time_fit("leadtime", parameters, *subset) for parameters in candidates]
        for parameters, seconds in zip(candidates, durations, strict=True):
            peer_seconds = timeout = max(options.limit, 2 * seconds)
            for library in ("intelex", "scikit-learn"):
                peer_seconds = min(peer_seconds, time_fit_in_subprocess(peer_seconds, library, parameters, *subset))
            ratios.append(peer_seconds / seconds)
            timeout_count += peer_seconds >= timeout
            if options.verbose:
                print(row_count, parameters, seconds, peer_seconds, flush=True)
        return {
            "rows": row_count,
            "ratio": geometric_mean(ratios),
            "worst": min(ratios),
            "peer timeouts": timeout_count,
        }

    print_table(map(measure_fits, options.rows), ["ratio"])


def benchmark_predict(options: argparse.Namespace) -> None:
    _, X, y = load_california(options)
    X_new = X[np.random.default_rng(0).integers(len(X), size=PREDICTION_ROW_COUNT)]
    svr, peer = (
        create_svr(3, 0.01, 0.4, estimator_type).fit(X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT])
        for estimator_type in (leadtime.SVR, SVR)
    )
    expected, subset_seconds = time_call(peer.predict, X_new[:PEER_PREDICTION_ROW_COUNT])
    peer_seconds = subset_seconds * len(X_new) / len(expected)
    svr.predict(X_new[:10])  # Loads the compiled kernel.

    def measure_predictor(name: str, predict: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        initial_peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        predictions, seconds = time_call(predict, X_new)
        return {
            "predictor": name,
            "support vectors": len(svr.support_),
            "ours, s": seconds,
            "SVR, s": peer_seconds,
            "ratio": peer_seconds / seconds,
            "max difference": float(np.abs(predictions[: len(expected)] - expected).max()),
            "MiB added": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_peak_kib) / 1024,
        }

    predictors = {"leadtime.SVR": svr.predict, "a saved model, without Numba": svr.regressor_.predict}
    print_table(measure_predictor(name, predict) for name, predict in predictors.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 5000, 20_000])
    parser.add_argument("--points", type=int, default=8, help="Sobol points in the search space, a power of two")
    parser.add_argument("--limit", type=float, default=30, help="the timeout of a peer's fit, in seconds")
    parser.add_argument("--verbose", action="store_true")
    run_parts({"fit": benchmark_fit, "predict": benchmark_predict}, parser)


if __name__ == "__main__":
    main()
