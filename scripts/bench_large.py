"""Run `tune`, with no option but the target, on tables with too many rows or columns for a dense kernel."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

from harness import print_table, run_command, run_parts  # isort: skip
import numpy as np
import pandas as pd
from flights import load_flights

import leadtime


def generate_orders(row_count: int, numeric_count: int = 8, level_count: int = 20, seed: int = 0) -> pd.DataFrame:
    """Return orders whose hours depend on four numeric columns and the customer. The noise's log error is 0.12."""
    rng = np.random.default_rng(seed)
    X, customer = rng.normal(size=(row_count, numeric_count)).round(3), rng.integers(level_count, size=row_count)
    customer_effect = np.random.default_rng(1).normal(0, 0.3, level_count)[customer]
    log_hours = 3 + 0.4 * X[:, 0] + 0.3 * np.sin(2 * X[:, 1]) + 0.15 * X[:, 2] * X[:, 3] + customer_effect
    orders = pd.DataFrame(X).add_prefix("x").assign(customer=np.char.add("c", customer.astype(str)))
    return orders.assign(hours=np.exp(log_hours + rng.normal(0, 0.15, row_count)).round(2))


def measure_tables(
    options: argparse.Namespace, factories: dict[str, Callable[[], pd.DataFrame]]
) -> Iterator[dict[str, Any]]:
    """Tune on each factory's table, whose last column is the target, and yield a row of results."""
    directory = options.temporary_directory
    for index, (name, create_frame) in enumerate(factories.items()):
        frame, table, output_directory = create_frame(), directory / "orders.csv", directory / str(index)
        frame.to_csv(table, index=False)
        usage = run_command("tune", table, "--target", frame.columns[-1], "--out", output_directory)
        result = leadtime.load(output_directory).record
        boosting = result.baselines["boosted_trees"]
        yield {
            "table": name,
            "rows": len(frame),
            "seconds": usage.seconds,
            "peak MiB, all workers": usage.peak_mib,
            "log error": result.test.log_error,
            "boosting": boosting.log_error,
            "boosting's rows": boosting.train.rows,
            "÷ boosting": result.test.log_error / boosting.log_error,
            "p90 %": 100 * result.test.p90_coverage,
        }


def benchmark_flights(options: argparse.Namespace) -> None:
    subsets = {
        f"flights, {row_count:,}": lambda row_count=row_count: load_flights().sample(row_count, random_state=0)
        for row_count in options.rows
    }
    print_table(measure_tables(options, {**subsets, "flights, all": load_flights}))


def benchmark_million_rows(options: argparse.Namespace) -> None:
    print_table(measure_tables(options, {"generated": lambda: generate_orders(1_000_000)}))


def benchmark_wide_tables(options: argparse.Namespace) -> None:
    factories = {
        "generated, 2,000 columns": lambda: generate_orders(5000, numeric_count=1998),
        "generated, 10,000 levels": lambda: generate_orders(100_000, level_count=10_000),
    }
    print_table(measure_tables(options, factories))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[30_000, 300_000], help="sizes of the flight subsets")
    run_parts({"flights": benchmark_flights, "million": benchmark_million_rows, "wide": benchmark_wide_tables}, parser)


if __name__ == "__main__":
    main()
