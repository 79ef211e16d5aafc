"""Scores leadtime and LightGBM on the orders that follow each origin of `order_tables`.

    python scripts/bench_forward.py [TABLE ...] [--effort N] [--no-ensemble] [--planned] [--by-origin]

Pinball is the quantile loss at 0.5, 0.8 and 0.9 on log days, and p90 miss is |coverage - 0.9|. A table's figures are
means over its origins, and a ratio is leadtime's figure ÷ LightGBM's.
"""

from harness import print_table  # isort: skip

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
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
from sklearn.metrics import mean_pinball_loss

LEVELS = {"prediction": 0.5, "p80": 0.8, "p90": 0.9}
RATIO_METRICS = ("pinball", "log error")


def predict_with_leadtime(origin: Origin, options: argparse.Namespace) -> np.ndarray:
    run = tune_at_origin(origin.export, origin.as_of, options)
    return run.predict(origin.next_orders.drop(columns="end"))[list(LEVELS)].to_numpy(float)


def predict_with_lightgbm(origin: Origin, offset: float) -> np.ndarray:
    """Train only on orders old enough to have finished. One that is still open counts with its age."""
    export = origin.export
    features = encode_peer_features(pd.concat([export, origin.next_orders]))
    ages = count_days(export["start"], origin.as_of)
    days = np.where(export["end"].isna(), ages, count_days(export["start"], export["end"]))
    is_mature = ages > min(np.quantile(days[: len(days) // 2], 0.9), np.median(ages))
    X, y = features.loc[export.index[is_mature]], np.log(days[is_mature] + offset)
    models = [LGBMRegressor(objective="quantile", alpha=level, **LIGHTGBM_OPTIONS) for level in LEVELS.values()]
    quantiles = [model.fit(X, y).predict(features.loc[origin.next_orders.index]) for model in models]
    return np.exp(np.sort(quantiles, axis=0).T) - offset


def score_quantiles(orders: pd.DataFrame, quantiles: np.ndarray, offset: float) -> dict[str, float]:
    actual = np.log(count_days(orders["start"], orders["end"]) + offset)
    predicted = dict(zip(LEVELS.values(), np.log(quantiles.clip(0) + offset).T, strict=True))
    return {
        "pinball": np.mean([mean_pinball_loss(actual, values, alpha=level) for level, values in predicted.items()]),
        "log error": np.abs(actual - predicted[0.5]).mean(),
        "p90 miss": abs(np.mean(actual <= predicted[0.9] + 1e-9) - 0.9),
    }


def score_table(path: Path, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Yield one row for each origin. LightGBM's columns have the prefix "peer"."""
    orders = read_orders(path).drop(columns=[] if options.planned else "promised", errors="ignore")
    offset = select_log_offset(orders)
    predictors = {
        "": partial(predict_with_leadtime, options=options),
        "peer ": partial(predict_with_lightgbm, offset=offset),
    }
    for origin in list_origins(orders, options.fractions):
        row: dict[str, Any] = {"table": path.stem, "origin": origin.fraction}
        for prefix, predict in predictors.items():
            start_time = time.process_time()
            scores = score_quantiles(origin.next_orders, predict(origin), offset)
            scores["CPU s"] = time.process_time() - start_time
            row |= {prefix + name: value for name, value in scores.items()}
        yield row


def summarize_scores(label: str, scores: pd.DataFrame) -> dict[str, Any]:
    means = scores.drop(columns=["table", "origin"]).mean()
    ratios = {f"{name} ratio": means[name] / means[f"peer {name}"] for name in RATIO_METRICS}
    return {"table": label, **ratios, **means}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_protocol_options(parser)
    parser.add_argument("--planned", action="store_true", help="give both models the column `promised`")
    parser.add_argument("--by-origin", action="store_true", help="also print each origin's figures")
    options, frames, summaries = parser.parse_args(), [], []

    def generate_rows() -> Iterator[dict[str, Any]]:
        for path in find_tables(options):
            frames.append(scores := pd.DataFrame(score_table(path, options)))
            if options.by_origin:
                yield from (summarize_scores(f"at {origin}", rows) for origin, rows in scores.groupby("origin"))
            summaries.append(summarize_scores(path.stem, scores))
            yield summaries[-1]

    print_table(generate_rows())
    summary = pd.DataFrame(summaries)
    print()
    for name in RATIO_METRICS:
        ratios = summary[f"{name} ratio"]
        print(f"{name} ÷ LightGBM: geometric mean {np.exp(np.log(ratios).mean()):.3f}, maximum {ratios.max():.3f}")
    for name in ("p90 miss", "CPU s"):
        print(f"{name}: mean {summary[name].mean():.3f}, LightGBM {summary[f'peer {name}'].mean():.3f}")
    if options.csv:
        pd.concat(frames).to_csv(options.csv, index=False)


if __name__ == "__main__":
    main()
