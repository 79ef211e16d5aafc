import numpy as np
import pandas as pd
import pytest

from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.tables.readers import read_table


@pytest.fixture
def build_with_split():
    """A function from a frame or file, and settings as keywords, to a dataset and its split."""
    return lambda source, **settings: build_dataset(read_table(source), Settings.from_layers(settings))


@pytest.fixture
def build(build_with_split):
    """Like `build_with_split`, but returns only the dataset."""
    return lambda source, **settings: build_with_split(source, **settings)[0]


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text to a temporary CSV file and returns its path."""

    def write(text):
        (tmp_path / "orders.csv").write_bytes(text.encode())
        return tmp_path / "orders.csv"

    return write


@pytest.fixture
def undated_orders():
    """200 orders without dates. The target is `y`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, 200).round(3), "kind": rng.choice(["a", "b", "c"], 200)})
    return frame.assign(y=(10 * frame["x"] + rng.uniform(0, 30, 200)).round())


@pytest.fixture
def dated_orders():
    """1,500 finished orders over three years. The median duration is 60 days, independent of the start."""
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 1095, 1500)), unit="D")
    days = pd.to_timedelta(np.round(60 * rng.lognormal(0, 0.5, 1500)), unit="D")
    product = rng.choice(["frame", "door", "hatch"], 1500)
    return pd.DataFrame({"start": start, "end": start + days, "qty": rng.integers(1, 50, 1500), "product": product})


@pytest.fixture
def censored_orders(dated_orders):
    """`dated_orders` as exported on 2023-12-31: later ends are missing."""
    return dated_orders.assign(end=dated_orders["end"].where(dated_orders["end"] < "2024-01-01"))
