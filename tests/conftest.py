import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  SciPy bundles its own BLAS, which must be loaded before it can be limited.
from hypothesis import settings
from threadpoolctl import threadpool_limits

import leadtime

SHARED_TABLES = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def limit_blas_threads():
    """Use one BLAS thread, as the command does. On small matrices, more threads are slower."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def shared_tables_directory():
    """The directory of real tables. They may not be redistributed, so they are outside the repository."""
    if not SHARED_TABLES.is_dir():
        pytest.skip("the real benchmark tables are not in ../shared/data")
    return SHARED_TABLES


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn skips into failures if LEADTIME_NO_SKIPS is set: CI has every test dependency."""
    report = yield
    if report.skipped and os.environ.get("LEADTIME_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def orders():
    """300 orders whose hours depend on length, width and material, but not on color. Copy before modifying."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "length": rng.uniform(1, 25, 300).round(2),
            "width": rng.uniform(1, 5, 300).round(2),
            "material": rng.choice(["steel", "alloy", "wood"], 300),
            "color": rng.choice(["red", "blue"], 300),
        }
    )
    hardness = frame["material"].map({"steel": 1.5, "alloy": 1.0, "wood": 0.6})
    return frame.assign(hours=((4 + frame["length"] + frame["width"]) * hardness * rng.lognormal(0, 0.1, 300)).round(2))


@pytest.fixture(scope="session")
def orders_csv(orders, tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "orders.csv"
    orders.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def fast_settings():
    """Settings for a search of 24 candidates on one thread."""
    return {"population": 6, "iterations": 3, "baselines": False, "ensemble": False, "backend": "local", "workers": 1}


@pytest.fixture(scope="session")
def run_command():
    """A function that runs `leadtime` with its arguments in a subprocess. Options go to `subprocess.run`."""

    def run_subprocess(*arguments, **options):
        command = [sys.executable, "-m", "leadtime", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run_subprocess


@pytest.fixture(scope="session")
def run_directory(orders, fast_settings, tmp_path_factory):
    """The directory of a run whose model uses all four features of `orders`. Copy before modifying."""
    directory = tmp_path_factory.mktemp("runs") / "hours"
    leadtime.tune(orders, target="hours", kernel="laplace", learn_weights=False, out=directory, **fast_settings)
    return directory


@pytest.fixture(scope="session")
def dated_orders():
    """900 orders with every kind of column: skewed, partly missing, categorical in several spellings, and dates."""
    rng, count = np.random.default_rng(1), 900
    start = pd.Timestamp("2021-01-04") + pd.to_timedelta(np.sort(rng.integers(0, 1000 * 24, count)), "h")
    weight, material = rng.lognormal(2, 1, count).round(1), rng.choice(["Steel", "Épicéa", "Cast iron (A+)", ""], count)
    days = (3 + np.log1p(weight)) * np.where(material == "Steel", 2, 1) * rng.lognormal(0, 0.2, count)
    return pd.DataFrame(
        {
            "ordered": start,
            "drawn": start - pd.to_timedelta(rng.integers(1, 30, count), "D"),
            "weight": weight,
            "mean": np.where(rng.random(count) < 0.1, np.nan, rng.normal(0, 1, count).round(2)),
            "material": material,
            "line": rng.choice(["7", "07", "-B"], count),
            "customer": rng.choice([f"c{number}" for number in range(300)], count),
            "done": (start + pd.to_timedelta(days, "D")).round("min"),
        }
    )


@pytest.fixture(scope="session")
def tune_dated_orders(dated_orders, fast_settings):
    """A function that tunes on `dated_orders`. Its keyword arguments override the settings."""

    def tune(**overrides):
        settings = {"start": "ordered", "end": "done", "unit": "days", "split": "random", "learn_weights": False}
        return leadtime.tune(dated_orders, **settings | fast_settings | overrides)

    return tune
