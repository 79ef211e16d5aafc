"""The forward protocol on real order tables, which may not be redistributed.

A table has one row for each order: `start`, `end` (blank while open), perhaps `promised`, and columns known at the
start. At each of three origins, a model sees the last 3,000 orders as an export on that day would hold them.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import leadtime

DEFAULT_ORDERS_DIRECTORY = Path(__file__).parents[2] / "shared" / "orders"
# The fraction of a table's orders that start before each origin.
ORIGIN_FRACTIONS = (0.5, 0.62, 0.74)
MAX_EXPORT_ROWS, MAX_TEST_ROWS, TEST_FRACTION = 3000, 1500, 0.12
LIGHTGBM_OPTIONS = {
    "n_estimators": 200,
    "learning_rate": 0.04,
    "num_leaves": 15,
    "colsample_bytree": 0.6,
    "cat_smooth": 20,
    "subsample": 0.8,
    "subsample_freq": 1,
    "n_jobs": 1,
    "verbose": -1,
}


class Origin(NamedTuple):
    """`export` and `next_orders` have the index of the whole table."""

    fraction: float
    as_of: pd.Timestamp
    export: pd.DataFrame  # `end` is NaT where it is after `as_of`
    next_orders: pd.DataFrame  # only those that finish


def add_protocol_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", help="CSV files, or prefixes of their names in --folder")
    parser.add_argument("--folder", dest="orders_directory", type=Path, default=DEFAULT_ORDERS_DIRECTORY)
    parser.add_argument("--origin", dest="fractions", type=float, action="append", help="a fraction; repeatable")
    parser.add_argument("--effort", type=int)
    parser.add_argument("--no-ensemble", dest="ensemble", action="store_false", default=None)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--config", type=Path, help="a TOML file of further settings")
    parser.add_argument("--csv", type=Path, help="write the unrounded results here")


def find_tables(options: argparse.Namespace, default_names: Sequence[str] = ("",)) -> list[Path]:
    paths = []
    for name in options.tables or default_names:
        matches = [Path(name)] if Path(name).is_file() else sorted(options.orders_directory.glob(f"{name}*.csv"))
        if not matches:
            raise SystemExit(f"No table matches {name!r} in {options.orders_directory}.")
        paths += matches
    return paths


def read_orders(path: Path) -> pd.DataFrame:
    """Return the orders by start, without those that end before they start and without the order number."""
    orders = pd.read_csv(path, low_memory=False).drop(columns="purchasing_document", errors="ignore")
    for name in orders.columns.intersection(["start", "end", "promised"]):
        orders[name] = pd.to_datetime(orders[name])
    is_reversed = orders["end"] < orders["start"]
    return orders[~is_reversed].sort_values("start", kind="stable", ignore_index=True)


def list_origins(orders: pd.DataFrame, fractions: Sequence[float] | None) -> list[Origin]:
    origins, test_count = [], min(int(TEST_FRACTION * len(orders)), MAX_TEST_ROWS)
    for fraction in fractions or ORIGIN_FRACTIONS:
        as_of = orders["start"].iloc[int(fraction * len(orders))]
        stop = orders["start"].searchsorted(as_of, side="right")
        export, later = orders.iloc[max(stop - MAX_EXPORT_ROWS, 0) : stop].copy(), orders.iloc[stop : stop + test_count]
        export.loc[export["end"] > as_of, "end"] = pd.NaT
        origins.append(Origin(fraction, as_of, export, later[later["end"].notna()]))
    return origins


def count_days(start: Any, end: Any) -> np.ndarray:
    return (end - start).to_numpy() / np.timedelta64(1, "D")


def select_log_offset(orders: pd.DataFrame) -> float:
    """Return the days to add before a logarithm: 1 for whole days, otherwise 5 % of the median positive duration."""
    days = pd.Series(count_days(orders["start"], orders["end"])).dropna()
    return 1.0 if np.allclose(days, days.round()) else float(days[days > 0].median()) * 0.05


def tune_at_origin(export: pd.DataFrame, as_of: pd.Timestamp, options: argparse.Namespace, **settings: Any) -> Any:
    """Tune on `export`. Its column `promised`, if it has one, is the plan."""
    settings |= {name: getattr(options, name) for name in ("config", "effort", "ensemble", "seed")}
    settings |= {"start": "start", "end": "end", "unit": "days", "baselines": False}
    planned = "promised" if "promised" in export else None
    return leadtime.tune(export, as_of=as_of.to_pydatetime(), planned=planned, **settings)


def encode_peer_features(orders: pd.DataFrame) -> pd.DataFrame:
    """Return LightGBM's input. The start date itself is omitted: trees would learn that recent orders are quick."""
    start, columns = orders["start"], []
    for name, values in orders.drop(columns=["start", "end"]).items():
        if name == "promised":
            columns.append(pd.Series(count_days(start, values), orders.index))
        else:
            columns.append(values if values.dtype.kind in "iuf" else values.astype("category"))
    columns += [start.dt.day_of_week, start.dt.hour + start.dt.minute / 60]
    # LightGBM rejects some characters in names.
    return pd.DataFrame({f"x{index}": values for index, values in enumerate(columns)})
