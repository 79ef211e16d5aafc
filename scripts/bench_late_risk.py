"""Scores `late_probability` and `remaining` on the orders that are open at each origin of `order_tables`.

    python scripts/bench_late_risk.py [TABLE ...] [--runs DIR] [--effort N] [--no-ensemble] [--no-planned]

An order is due at `promised`, or 120 days after its start in a table without that column. A due date without a time
includes its whole day, and an order that never closes is late. An order that is overdue at the origin is certainly
late, so the figures are also given for the others alone. A table's origins are pooled.
"""

from harness import print_table  # isort: skip

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from order_tables import (
    LIGHTGBM_OPTIONS,
    Origin,
    add_protocol_options,
    count_days,
    encode_peer_features,
    find_tables,
    list_origins,
    read_orders,
    select_log_offset,
    tune_at_origin,
)

import leadtime

DEFAULT_TABLES = ("olist", "boston", "permit", "scms")
DEFAULT_ALLOWANCE = pd.Timedelta(days=120)
SNAPSHOT_COUNT = 30
BIN_EDGES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def compute_cutoffs(due: pd.Series) -> pd.Series:
    """Return the last instant at which each order is on time."""
    return due.where(due != due.dt.normalize(), due + pd.Timedelta(days=1) - pd.Timedelta(microseconds=1))


def predict_with_peers(origin: Origin, cutoffs: pd.Series, open_index: pd.Index) -> dict[str, np.ndarray]:
    """Return the base rate and LightGBM's probabilities, learned from the orders open at earlier dates.

    Only orders due by the origin are used: of the others only the early ones have an outcome, which would bias both.
    """
    export, features = origin.export, encode_peer_features(origin.export)

    def take_snapshot(index: pd.Index, time: pd.Timestamp) -> pd.DataFrame:
        age, slack = count_days(export.loc[index, "start"], time), count_days(time, cutoffs[index])
        return features.loc[index].assign(age=age, slack=slack)

    known = export[cutoffs[export.index] <= origin.as_of]
    snapshots = []
    for time in pd.date_range(export["start"].quantile(0.02), origin.as_of, SNAPSHOT_COUNT + 1)[:-1]:
        is_pending = (known["start"] <= time) & ~(known["end"] <= time) & (cutoffs[known.index] > time)
        snapshots.append(take_snapshot(known.index[is_pending], time))
    X, current = pd.concat(snapshots), take_snapshot(open_index, origin.as_of)
    y = ~(export["end"] <= cutoffs[export.index])[X.index]
    probabilities = {"base rate": y.mean(), "LightGBM": y.mean()}
    if y.nunique() == 2:
        # An order recurs in many snapshots, so the minimum leaf size counts orders rather than rows.
        model = LGBMClassifier(**LIGHTGBM_OPTIONS, min_child_samples=round(20 * len(X) / X.index.nunique()))
        probabilities["LightGBM"] = model.fit(X, y).predict_proba(current)[:, 1]
    return {name: np.where(current["slack"] <= 0, 1, values) for name, values in probabilities.items()}


def get_run(path: Path, origin: Origin, options: argparse.Namespace) -> leadtime.Run:
    directory = options.runs and options.runs / f"{path.stem}-{origin.fraction}"
    if directory and directory.exists():
        return leadtime.resume(directory, table=origin.export)
    return tune_at_origin(origin.export, origin.as_of, options, out=directory)


def predict_open_orders(path: Path, options: argparse.Namespace) -> Iterator[pd.DataFrame]:
    """Yield each origin's open orders that have a due date, with their predictions and outcomes."""
    orders = read_orders(path)
    due, offset = orders.get("promised", orders["start"] + DEFAULT_ALLOWANCE), select_log_offset(orders)
    cutoffs = compute_cutoffs(due)
    orders = orders.drop(columns=[] if options.planned else "promised", errors="ignore")
    for origin in list_origins(orders, options.fractions):
        run, rows = get_run(path, origin, options), origin.export.assign(due=due)
        rows = rows[rows["end"].isna() & rows["due"].notna()]
        running = run.predict(rows, as_of=origin.as_of.to_pydatetime(), due="due")
        naive = run.predict(rows.drop(columns="end"))["prediction"] - count_days(rows["start"], origin.as_of)
        ends = orders.loc[rows.index, "end"]
        log_remaining = np.log(count_days(origin.as_of, ends) + offset)
        yield pd.DataFrame(
            {
                "table": path.stem,
                "origin": origin.fraction,
                "is_overdue": cutoffs[rows.index] <= origin.as_of,
                "is_late": ~(ends <= cutoffs[rows.index]),
                "leadtime": running["late_probability"],
                **predict_with_peers(origin, cutoffs, rows.index),
                "remaining_error": np.abs(np.log(running["remaining"] + offset) - log_remaining),
                "naive_error": np.abs(np.log(naive.clip(0) + offset) - log_remaining),
            }
        )


def score_probabilities(label: str, rows: pd.DataFrame) -> dict[str, Any]:
    late_rate, models = rows["is_late"].mean(), ("leadtime", "LightGBM", "base rate")
    return {
        "table": label,
        "orders": len(rows),
        "late": late_rate,
        **{f"Brier, {name}": ((rows[name] - rows["is_late"]) ** 2).mean() for name in models},
        "Brier, best constant in hindsight": late_rate * (1 - late_rate),
        **{f"predicted - observed, {name}": rows[name].mean() - late_rate for name in models[:2]},
    }


def score_remaining(label: str, rows: pd.DataFrame) -> dict[str, Any]:
    error, naive_error = rows["remaining_error"].mean(), rows["naive_error"].mean()
    row = {"table": label, "orders that close": int(rows["remaining_error"].count()), "log error": error}
    return row | {"prediction minus age": naive_error, "ratio": error / naive_error}


def summarize_bins(label: str, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for interval, members in rows.groupby(pd.cut(rows["leadtime"], BIN_EDGES, include_lowest=True)):
        means = {"predicted": members["leadtime"].mean(), "observed": members["is_late"].mean()}
        yield {"table": label, "up to": interval.right, "orders": len(members), **means}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_protocol_options(parser)
    parser.add_argument("--no-planned", dest="planned", action="store_false", help="tune without `promised`")
    parser.add_argument("--runs", type=Path, help="keep the tuned runs here, and reuse them whatever the settings")
    options = parser.parse_args()
    tables = {
        path.stem: pd.concat(predict_open_orders(path, options), ignore_index=True)
        for path in find_tables(options, DEFAULT_TABLES)
    }
    pending = {name: rows[~rows["is_overdue"]] for name, rows in tables.items()}
    print("## All open orders")
    print_table(score_probabilities(*item) for item in tables.items())
    print("\n## Open orders that are not yet due")
    print_table(score_probabilities(*item) for item in pending.items())
    print_table(row for item in pending.items() for row in summarize_bins(*item))
    print("\n## Remaining time")
    print_table((score_remaining(*item) for item in tables.items()), ["ratio"])
    if options.csv:
        pd.concat(tables).to_csv(options.csv, index=False)


if __name__ == "__main__":
    main()
