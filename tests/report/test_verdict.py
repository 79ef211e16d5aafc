import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.report.verdict import judge_run

FORMAT_1_RUN = Path(__file__).parents[1] / "stored" / "format-1" / "run"


def generate_rows(test_count=400, signal=0.5, noise=0.2, plan_noise=np.nan, margin_factor=1.0, group_size=1):
    """Return a run's rows, whose quantiles are calibrated if `margin_factor` is 1."""
    rng, count = np.random.default_rng(0), 2 * test_count
    predicted = 10 * rng.lognormal(0, signal, count)
    actual = predicted * np.repeat(rng.lognormal(0, noise, count // group_size), group_size)
    quantiles = {name: predicted * np.exp(z * noise * margin_factor) for name, z in (("p80", 0.842), ("p90", 1.282))}
    rows = pd.DataFrame({"actual": actual, "predicted": predicted, **quantiles})
    return rows.assign(
        role=np.repeat(["train", "test"], test_count),
        job=rows.index,
        group=rows.index // group_size,
        planned=actual * np.exp(plan_noise * rng.normal(size=count)),
    )


@pytest.fixture(scope="module")
def result():
    result = leadtime.load(FORMAT_1_RUN).record
    return result.model_copy(update={"test": result.test.model_copy(update={"mape_band": "good", "log_error": 0.1})})


@pytest.mark.parametrize(
    ("arguments", "advice", "reason"),
    [
        ({}, "Use it", "better than a constant"),
        ({"plan_noise": 0.5}, "Use it", "better than a constant"),
        ({"signal": 0.01}, "Do not use it", "no better than a constant"),
        ({"plan_noise": 0.1}, "Do not use it", "Your plan is better"),
        ({"plan_noise": 0.2}, "Use it with care", "about as good as your plan"),
        ({"margin_factor": 0.6}, "Use it with care", "too short"),
        ({"margin_factor": 0}, "Do not use it", "too short"),
        ({"margin_factor": 3}, "Use it with care", "longer than"),
        ({"test_count": 40, "signal": 1}, "Use it with care", "The test had 40 orders"),
        ({"group_size": 20}, "Use it with care", "independent ones"),
    ],
)
def test_verdict_gives_most_severe_reason_first(result, arguments, advice, reason):
    verdict = judge_run(result, generate_rows(**arguments))
    assert verdict.advice == advice and reason in verdict.reasons[0]


def test_inaccurate_model_needs_care_despite_skill(result):
    test = result.test.model_copy(update={"mape": 208.0, "mape_band": "inaccurate"})
    verdict = judge_run(result.model_copy(update={"test": test}), generate_rows())
    assert verdict.advice == "Use it with care" and "208 %" in verdict.reasons[0]


def test_format_1_run_opens_with_verdict():
    run = leadtime.load(FORMAT_1_RUN)
    assert str(run).startswith(run.result["verdict"]["advice"] + ".\n")


@pytest.mark.slow
def test_model_of_noise_is_not_said_to_beat_median(orders, fast_settings, tmp_path):
    table = orders.assign(hours=np.random.default_rng(0).permutation(orders["hours"]))
    run = leadtime.tune(table, target="hours", out=tmp_path / "run", **fast_settings | {"baselines": True})
    summary = " ".join(str(run).split())
    assert summary.startswith("Do not use it.") and "no better than a constant" in summary
    assert "beats the median" not in summary
    assert json.loads((tmp_path / "run/result.json").read_text())["verdict"]["advice"] == "Do not use it"
    assert 'class="banner bad"' in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_worst_misses_list_each_order_number_once(orders, fast_settings):
    table = orders.assign(**{"Order no": [f"Po-{index:04}" for index in orders.index]}).loc[orders.index.repeat(3)]
    run = leadtime.tune(table, target="hours", **fast_settings)
    misses = pd.read_csv(io.BytesIO(run.build_page().to_files()["report/worst-misses.csv"]))
    assert "The test had 180 rows of 60 orders" in str(run)
    assert misses["order"].nunique() == 10 and set(misses["lines"]) == {3}
    assert misses["actual"].tolist() == orders["hours"][misses["order"].str.removeprefix("Po-").astype(int)].tolist()
