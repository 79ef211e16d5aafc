import numpy as np
import pandas as pd
import pytest

import leadtime


@pytest.fixture(scope="session")
def daily_orders():
    """1,200 orders that take whole days, promised after 12. The amount is irrelevant. Copy before modifying."""
    rng, count = np.random.default_rng(2), 1_200
    start = pd.Timestamp("2023-01-02") + pd.to_timedelta(np.sort(rng.integers(0, 700, count)), "D")
    material, quantity = rng.choice(["steel", "alloy"], count, p=[0.7, 0.3]), rng.integers(1, 200, count)
    days = np.where(material == "steel", 6, 12) * (1 + quantity / 200) * rng.lognormal(0, 0.3, count)
    return pd.DataFrame(
        {
            "order no": [f"PO-{number:04}" for number in range(count)],
            "ordered": start,
            "material": material,
            "quantity": quantity,
            "amount": rng.uniform(10, 20, count).round(2),
            "promised": start + pd.Timedelta(days=12),
            "done": start + pd.to_timedelta(days.round(), "D"),
        }
    )


@pytest.fixture(scope="session")
def daily_run(daily_orders, fast_settings):
    settings = {"start": "ordered", "end": "done", "planned": "promised", "use_planned": False, "split": "random"}
    return leadtime.tune(daily_orders, **settings, **fast_settings)
