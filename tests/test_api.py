import json
import os
import random
import warnings
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import leadtime
from leadtime.cli.output import respell_as_flags
from leadtime.evaluation.metrics import compute_metrics


@pytest.fixture(scope="module")
def run(orders, fast_settings):
    return leadtime.tune(orders, target="hours", **fast_settings)


def test_public_names_exist_and_package_is_typed():
    assert [getattr(leadtime, name).__name__ for name in dir(leadtime)] == sorted(leadtime.__all__)
    assert (files("leadtime") / "py.typed").is_file()
    with pytest.raises(AttributeError):
        _ = leadtime.tuner


@pytest.mark.slow
def test_api_leaves_process_state_and_inputs_unchanged(orders, fast_settings, tmp_path, monkeypatch, capfd):
    def get_process_state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        numpy_state = np.random.get_bit_generator().state["state"]
        return random.getstate(), numpy_state["key"].tolist(), numpy_state["pos"], dict(os.environ), np.geterr(), pools

    def call_api(frame):
        settings = fast_settings | {"baselines": True, "ensemble": True, "workers": 2}
        leadtime.tune(frame, target="hours", **settings).predict(frame)
        leadtime.sweep({"tables": [{"path": frame, "target": "hours"}], "optimizers": ["pso", "ga"]}, **fast_settings)

    monkeypatch.chdir(tmp_path)
    frame = orders.head(60).set_axis(range(100, 160))
    call_api(frame.copy())  # Some libraries set environment variables on first import.
    before = get_process_state()
    with warnings.catch_warnings(action="error"):
        call_api(frame)
    assert get_process_state() == before
    assert_frame_equal(frame, orders.head(60).set_axis(range(100, 160)))
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


def test_results_are_frames_and_predictions_keep_input_index(run, orders):
    assert len(run.history) == run.result["evaluations"] and len(run.rows) == len(orders)
    frame = orders.iloc[[7, 3]].set_axis(["b", "a"])
    predictions = run.predict(frame)
    assert list(predictions) == ["prediction", "mean", "p80", "p90", "note"]
    assert_frame_equal(predictions, run.predict(orders).iloc[[7, 3]].set_axis(["b", "a"]))


@pytest.mark.slow
def test_frame_file_and_command_give_same_result(run, orders_csv, fast_settings, run_command, tmp_path):
    (config := tmp_path / "fast.toml").write_text(
        "\n".join(f"{key} = {json.dumps(value)}" for key, value in fast_settings.items())
    )
    process = run_command("tune", orders_csv, "--target", "hours", "--config", config, "--out", tmp_path / "run")
    saved = leadtime.load(tmp_path / "run")
    assert (process.returncode, process.stdout) == (0, respell_as_flags(f"{saved}\n"))
    assert_frame_equal(saved.history, run.history)
    assert_frame_equal(saved.predict(orders_csv), run.predict(orders_csv))


def test_save_writes_run_and_refuses_to_overwrite(run, orders, tmp_path):
    run.save(tmp_path)
    assert_frame_equal(leadtime.load(tmp_path).predict(orders), run.predict(orders), check_exact=True)
    with pytest.raises(leadtime.InputError, match="nothing is overwritten"):
        run.save(tmp_path)


def test_run_has_text_and_html_representations(run):
    assert "typically off by" in repr(run)
    assert "typically off by" in run._repr_html_() and "<svg" in run._repr_html_()


def test_progress_is_reported_for_every_generation(orders, fast_settings):
    events = []
    run = leadtime.tune(orders, target="hours", progress=events.append, early_stop=False, **fast_settings)
    assert [event.stage for event in events] == ["preparing", *["searching"] * 4, "finishing", "done"]
    assert [event.generation for event in events[1:5]] == [1, 2, 3, 4]
    assert events[-1].best == run.result["cv"]["score"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "hour"}, "Did you mean 'hours'"),
        ({"target": "hours", "iteration": 3}, "Did you mean 'iterations'"),
        ({"target": "hours", "population": 1}, "`population` cannot be 1"),
    ],
)
def test_invalid_setting_raises_input_error(orders, settings, message):
    with pytest.raises(leadtime.InputError, match=message) as raised:
        leadtime.tune(orders, **settings)
    assert isinstance(raised.value, leadtime.LeadtimeError) and isinstance(raised.value, ValueError)


def test_predict_rejects_array(run):
    with pytest.raises(leadtime.InputError, match="or the path of a file"):
        run.predict(np.ones((3, 4)))


def test_holdout_values_do_not_affect_features_or_parameters(run, orders, fast_settings):
    is_holdout = run.rows["role"] == "test"
    changed = orders.assign(**{name: orders[name].mask(is_holdout, 3 * orders[name]) for name in ("hours", "width")})
    other = leadtime.tune(changed, target="hours", **fast_settings).result
    assert (other["features"], other["best"]) == (run.result["features"], run.result["best"])
    assert other["test"]["mae"] > run.result["test"]["mae"]


def test_zero_durations_are_kept_and_invalid_rows_are_reported(orders, fast_settings):
    start = pd.Series(pd.date_range("2020-01-01", periods=len(orders), freq="3D"))
    days = (orders["hours"] // 10).mask(start.index == 0, -2).mask(start.index == 1)
    frame = orders[["length", "material"]].assign(start=start, end=start + pd.to_timedelta(days, "D"))
    settings = {"start": "start", "end": "end", "as_of": "2024-01-01"}
    run = leadtime.tune(frame, **settings, **fast_settings)

    assert run.rows.loc[0, ["role", "reason"]].tolist() == ["set_aside", "ends before it starts"]
    assert run.rows["role"].eq("set_aside").tolist() == [True, True] + [False] * 298
    for summary in (str(run), str(leadtime.inspect(frame, **settings))):
        assert all(f"Set aside 1 row: {reason}." in summary for reason in run.rows["reason"][:2])
    assert run.result["test"]["mape_left_out"] == (days[run.rows["role"] == "test"] == 0).sum() > 0


def test_mape_excludes_and_counts_zero_targets():
    metrics = compute_metrics(np.array([0.0, 0, 10]), np.full(3, 5.0), offset=1)
    assert (metrics.mape, metrics.mape_left_out) == (50, 2)
