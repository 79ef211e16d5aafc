import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from leadtime.config.settings import Settings
from leadtime.evaluation.backtest import BacktestRecord, BacktestScores, OriginSummary, find_scored_orders
from leadtime.report.backtest_page import build_backtest_page
from leadtime.report.backtest_summary import format_backtest

AS_OF, MEDIAN, SIGMA = pd.Timestamp("2024-12-31"), 20, 0.6


def simulate_scores(has_open_orders=True, day_count=365, count=120_000):
    """Return the scores of exact quantiles in a shop that never changes."""
    rng = np.random.default_rng(0)
    ages, durations = rng.uniform(0, day_count, count), MEDIAN * rng.lognormal(0, SIGMA, count)
    levels = {"prediction": 0.5, "p80": 0.8, "p90": 0.9}
    orders = pd.DataFrame(
        {
            "origin": AS_OF - pd.Timedelta(days=day_count),
            "start": AS_OF - pd.to_timedelta(ages, "D"),
            "follow_up": ages,
            "actual": np.where(durations <= ages, durations, np.nan),
            **{name: MEDIAN * np.exp(SIGMA * norm.ppf(level)) for name, level in levels.items()},
            "planned": np.where(np.arange(count) % 2, 30, np.nan),
            "category: vendor": pd.Series(np.arange(count) % 40).astype(str),
        }
    )
    orders = orders if has_open_orders else orders.dropna(subset="actual")
    record = BacktestRecord(
        table_name="orders.csv",
        target="days",
        unit="days",
        offset=0,
        as_of=AS_OF,
        origins=[OriginSummary(origin=orders["origin"].iloc[0], new_order_count=len(orders))],
        references=["planned"],
        leaks={},
        features_confirmed=True,
        has_open_orders=has_open_orders,
        settings=Settings(),
    )
    return BacktestScores(record, orders.assign(scored=find_scored_orders(orders, 0, has_open_orders)))


@pytest.mark.parametrize(("has_open_orders", "month_count"), [(True, 11), (False, 10)])
def test_latest_months_are_unbiased(has_open_orders, month_count):
    months = simulate_scores(has_open_orders).score_months().dropna()
    assert len(months) == month_count
    np.testing.assert_allclose(months["p90"], 90, atol=1.5)
    np.testing.assert_allclose(months["p80"], 80, atol=2)
    np.testing.assert_allclose(months["bias"], 1, atol=0.03)
    np.testing.assert_allclose(months["relative_error"], 100 * np.expm1(SIGMA * norm.ppf(0.75)), atol=2.5)


def test_rare_levels_are_pooled_and_plans_compared_on_their_own_orders():
    scores = simulate_scores(count=2000)
    levels, comparison = scores.score_levels("vendor"), scores.compare_models()
    assert levels.index[-1] == "(30 others)" and levels["orders"].sum() == 2000
    assert comparison.loc["planned", "orders"] == scores.scored["planned"].count() < len(scores.scored)
    assert comparison.loc["planned", "model_log_error"] != comparison.loc["prediction", "log_error"]


def test_backtest_without_scored_orders_says_so():
    scores = simulate_scores(day_count=10, count=100)
    assert "none is scored" in format_backtest(scores)
    assert "none is scored" in build_backtest_page(scores).to_fragment()
