"""Compare the whole `tune` command with scikit-learn's SVR on the same candidates, folds and cores."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from harness import CORE_COUNT, print_table, run_command, run_parts, write_toml  # isort: skip
import numpy as np
from peers import PeerProblem
from tables import SPEED_TABLES, add_data_directory_option, load_table

import leadtime

SHIPYARD = {"recipe": "shipyard", "select": "none", "iterations": 50}
OTHER_OPTIMIZERS = ("pso", "bat", "ga", "goa")
# A timing is valid only if scikit-learn confirms the best candidate's score and rank within this relative tolerance.
SCORE_TOLERANCE = 0.005
FIDELITY_SEED_COUNT = 10


def measure_speedup(options: argparse.Namespace, name: str, **overrides: Any) -> dict[str, Any]:
    frame, settings = load_table(options.data_directory, name)
    settings |= SHIPYARD | overrides
    directory = Path(mkdtemp(dir=options.temporary_directory))
    frame.to_csv(table := directory / "orders.csv", index=False)
    config = write_toml(settings, directory / "settings.toml")
    usage = run_command("tune", table, "--config", config, "--backend", options.backend, "--out", directory / "run")

    run = leadtime.load(directory / "run")
    history = run.history
    # A stratified sample, since early candidates cost far more than late ones.
    rng = np.random.default_rng(0)
    indices = [rng.choice(stratum) for stratum in np.array_split(history.index, options.sample)]
    scores, seconds = PeerProblem(table, settings).score_candidates(history.loc[[history["score"].idxmin(), *indices]])
    peer_seconds = seconds[1:].mean() * len(history) / CORE_COUNT
    standard_error = seconds[1:].std(ddof=1) / np.sqrt(len(indices)) * len(history) / CORE_COUNT
    score_error, regret = scores[0] / run.record.cv.score - 1, 1 - scores[1:].min() / scores[0]
    return {
        "table": name,
        "ours, s": usage.seconds,
        "SVR, s": peer_seconds,
        "ratio": peer_seconds / usage.seconds,
        "± standard error": standard_error / usage.seconds,
        "error of best score, %": 100 * score_error,
        "valid": "yes" if max(abs(score_error), regret) <= SCORE_TOLERANCE else "NO",
        "peak MiB": usage.peak_mib,
    }


def benchmark_search(options: argparse.Namespace, **overrides: Any) -> None:
    print_table((measure_speedup(options, name, **overrides) for name in options.tables), ["ratio"])


def benchmark_optimizers(options: argparse.Namespace) -> None:
    for optimizer in OTHER_OPTIMIZERS:
        print(f"\n### {optimizer}")
        benchmark_search(options, optimizer=optimizer)


def benchmark_fidelity(options: argparse.Namespace) -> None:
    """Measure the score lost to pruning and warm starts. scikit-learn scores the best candidate of both searches."""

    def compare_with_exact(name: str) -> Iterator[tuple[float, float]]:
        frame, settings = load_table(options.data_directory, name, 1500)
        for seed in range(FIDELITY_SEED_COUNT):
            settings |= SHIPYARD | {"iterations": 30, "seed": seed, "baselines": False, "backend": "local"}
            results = [leadtime.tune(frame, exact=exact, **settings).record for exact in (False, True)]
            candidates = [[result.best.C, result.best.epsilon, result.best.sigma] for result in results]
            (default_score, exact_score), _ = PeerProblem(frame, settings).score_candidates(candidates)
            yield 100 * (default_score / exact_score - 1), 100 * abs(default_score / results[0].cv.score - 1)

    def measure_table(name: str) -> dict[str, Any]:
        regrets, score_errors = np.array(list(compare_with_exact(name))).T
        return {
            "table": name,
            "score above exact, mean %": regrets.mean(),
            "max": regrets.max(),
            "error of best score, max %": score_errors.max(),
        }

    print_table(map(measure_table, options.tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--tables", nargs="+", choices=SPEED_TABLES, default=SPEED_TABLES)
    parser.add_argument("--sample", type=int, default=12, help="the number of candidates that scikit-learn scores")
    parser.add_argument("--backend", default="auto")
    parts = {
        "short": benchmark_search,
        "paper": partial(benchmark_search, iterations=500),
        "exact": partial(benchmark_search, exact=True),
        "narrow": partial(benchmark_search, sigma_range=(0.01, 0.1)),
        "optimizers": benchmark_optimizers,
        "fidelity": benchmark_fidelity,
    }
    run_parts(parts, parser)


if __name__ == "__main__":
    main()
