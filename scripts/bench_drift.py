"""Counts both errors of `evaluate` on simulated shops: false alarms where nothing changed, and slowdowns missed.

Each shop has its own size, lead time and noise, and its own model, tuned on an export with open orders. Then 200 more
orders start, at the old pace or 30 % slower, and the table is exported again on the day of the last one.

    python scripts/bench_drift.py [--shops 100] [--first-seed 0] [--repeats 1]
"""

import harness  # isort: skip

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import leadtime

NEW_ORDER_COUNT, SLOWDOWN = 200, 1.3
FIRST_DATE, TRAINING_DATE = pd.Timestamp("2023-01-01"), pd.Timestamp("2024-12-31")
SETTINGS = {"population": 6, "iterations": 3, "baselines": False, "backend": "local", "workers": 1}
MATERIAL_FACTORS = pd.Series({"brass": 0.5, "steel": 1.0, "alloy": 2.0})


@dataclass(frozen=True)
class Shop:
    order_count: int  # in the two years before `TRAINING_DATE`
    base_days: float
    noise: float  # standard deviation of the log duration; 0.7 to 1.4 times that, by material

    def generate_orders(self, rng: np.random.Generator, starts: pd.DatetimeIndex, factor: float) -> pd.DataFrame:
        material, quantity = rng.choice(MATERIAL_FACTORS.index, len(starts)), rng.integers(1, 400, len(starts))
        material_factors = MATERIAL_FACTORS[material].to_numpy()
        noise = rng.lognormal(0, self.noise * np.sqrt(material_factors))
        days = np.ceil(factor * self.base_days * material_factors * (1 + quantity / 200) * noise)
        ends = starts + pd.to_timedelta(days, "D")
        return pd.DataFrame({"Ordered": starts, "Material": material, "Quantity": quantity, "Delivered": ends})

    def generate_history(self, rng: np.random.Generator) -> pd.DataFrame:
        days = np.sort(rng.integers(0, (TRAINING_DATE - FIRST_DATE).days + 1, self.order_count))
        return self.generate_orders(rng, FIRST_DATE + pd.to_timedelta(days, "D"), 1)

    def extend_history(self, rng: np.random.Generator, history: pd.DataFrame, factor: float) -> pd.DataFrame:
        days = np.ceil(rng.exponential((TRAINING_DATE - FIRST_DATE).days / self.order_count, NEW_ORDER_COUNT).cumsum())
        new = self.generate_orders(rng, TRAINING_DATE + pd.to_timedelta(days, "D"), factor)
        return pd.concat([history, new], ignore_index=True)


def export_orders(orders: pd.DataFrame, as_of: pd.Timestamp) -> pd.DataFrame:
    ends = orders["Delivered"].mask(orders["Delivered"] > as_of)
    return orders.assign(**{"Delivered": ends, "Order no": "A-" + orders.index.astype(str)})


def generate_exports(rng: np.random.Generator, orders: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    table = export_orders(orders, orders["Ordered"].max())
    is_finished, is_new = table["Delivered"].notna(), table["Ordered"] > TRAINING_DATE
    yield "all orders, open ones too", table
    yield "all finished orders, newest first", table[is_finished][::-1]
    yield "started since, open ones too", table[is_new]
    yield "started since, finished only", table[is_new & is_finished]
    yield "finished since", table[table["Delivered"] > TRAINING_DATE]
    yield "started since, exported once all had finished", export_orders(orders, pd.Timestamp.max)[is_new]
    edited = table.assign(Quantity=table["Quantity"] + (~is_new & (rng.random(len(table)) < 0.1)))
    edited = edited[is_new | (rng.random(len(table)) < 0.7)].drop(columns="Order no")
    yield "shuffled, old rows edited and deleted, no numbers", edited.sample(frac=1, random_state=rng)


def evaluate_shop(seed: int, repeat_count: int) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(seed)
    shop = Shop(int(rng.integers(500, 1500)), rng.uniform(4, 16), rng.uniform(0.1, 0.4))
    history = shop.generate_history(rng)
    run = leadtime.tune(export_orders(history, TRAINING_DATE), start="Ordered", end="Delivered", **SETTINGS)
    released_run = replace(run, rows=run.rows.drop(columns=["order", "fingerprint", "age", "group"]))
    for factor in [1, SLOWDOWN] * repeat_count:
        exports = dict(generate_exports(rng, shop.extend_history(rng, history, factor)))
        trials = [(name, run, table) for name, table in exports.items()]
        trials += [(f"format 1: {name}", released_run, exports[name]) for name in list(exports)[1::3]]
        for name, evaluated_run, table in trials:
            column = "false alarms" if factor == 1 else "slowdowns found"
            yield {"export": name, "column": column, "drifted": leadtime.evaluate(evaluated_run, table).drifted is True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shops", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1, help="futures to simulate for each shop")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.shops)
    trials = pd.DataFrame(trial for seed in seeds for trial in evaluate_shop(seed, arguments.repeats))
    counts = trials.pivot_table("drifted", "export", "column", "sum", sort=False)
    print(f"Of {arguments.shops * arguments.repeats} each, in {time.process_time():.0f} CPU seconds:")
    harness.print_table(counts.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
