import json
import os
import threading

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import leadtime
from leadtime.tuning import checkpoint

SETTINGS = {"population": 6, "iterations": 4, "backend": "local", "workers": 1}


def compute_sphere(x):
    return ((x - 0.5) ** 2).sum()


def compute_with_failures(x):
    if x[0] < -0.5:
        raise ArithmeticError(f"x0 is {x[0]}")
    return -np.inf if x[0] > 0.8 else np.nan if x[1] < -0.5 else compute_sphere(x)


def test_finds_minimum_with_fixed_dimension():
    result = leadtime.minimize(compute_sphere, [-5, 2, -5], [5, 2, 5], workers=1)
    np.testing.assert_allclose(result.x, [0.5, 2, 0.5], atol=0.01)
    assert result.fun == compute_sphere(result.x) == result.history["score"].min()
    assert len(result.history) == 20 * 101


def test_failures_are_recorded_and_survive_resume(tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.generation == 3:
            raise KeyboardInterrupt

    arguments = compute_with_failures, [-1, -1], [1, 1]
    expected = leadtime.minimize(*arguments, **SETTINGS)
    history = expected.history
    is_failed = (history["x0"] < -0.5) | (history["x0"] > 0.8) | (history["x1"] < -0.5)
    assert is_failed.equals(history["status"] == "failed") and is_failed.equals(history["error"].notna())
    assert set(history["error"].dropna().str[:15]) == {"ArithmeticError", "The score is no"}
    assert expected.fun == compute_sphere(expected.x)

    monkeypatch.setattr(checkpoint, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        leadtime.minimize(*arguments, out=tmp_path, progress=interrupt, **SETTINGS)
    with pytest.raises(leadtime.InputError, match="resume=True"):
        leadtime.minimize(*arguments, out=tmp_path, **SETTINGS)
    with pytest.raises(leadtime.InputError, match="resume=True"):
        leadtime.resume(tmp_path)
    with pytest.raises(leadtime.InputError, match="another 'seed'"):
        leadtime.minimize(*arguments, out=tmp_path, resume=True, seed=1, **SETTINGS)
    events = []
    resumed = leadtime.minimize(*arguments, out=tmp_path, resume=True, progress=events.append, **SETTINGS)
    assert [event.generation for event in events if event.stage == "searching"] == [3, 4, 5]
    assert_frame_equal(resumed.history, history, check_exact=True)
    assert_frame_equal(pd.read_parquet(tmp_path / "history.parquet"), history, check_exact=True)
    assert json.loads((tmp_path / "best.json").read_text())["score"] == expected.fun


@pytest.mark.slow
def test_candidate_that_ends_its_process_fails_and_single_crash_is_retried(tmp_path):
    def compute_or_exit(x):
        if not (marker := tmp_path / "crashed").exists():
            marker.touch()
            os._exit(1)
        return os._exit(1) if x[0] == 0 else x[0]

    result = leadtime.minimize(compute_or_exit, 0, 1, **SETTINGS | {"optimizer": "pso", "population": 3})
    is_fatal = result.history["x0"] == 0
    assert is_fatal.any() and is_fatal.equals(result.history["error"] == "The worker process ended.")
    assert result.fun > 0


def test_unpicklable_function_runs_in_this_process_but_not_on_ray():
    lock = threading.Lock()

    def compute_with_lock(x):
        with lock:
            return compute_sphere(x)

    expected = leadtime.minimize(compute_sphere, 0, 1, **SETTINGS)
    assert_frame_equal(leadtime.minimize(compute_with_lock, 0, 1, **SETTINGS).history, expected.history)
    with pytest.raises(leadtime.InputError, match="Cannot pickle"):
        leadtime.minimize(compute_with_lock, 0, 1, backend="ray")


def test_error_names_cause_if_all_candidates_fail():
    with pytest.raises(leadtime.LeadtimeError, match=r"All 30 candidates failed. The first: IndexError"):
        leadtime.minimize(lambda x: x[5], 0, 1, **SETTINGS)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"lower": [2, 0]}, "lower <= upper"),
        ({"lower": [0, 0, 0]}, "of one length"),
        ({"upper": [1, np.inf]}, "finite"),
        ({"function": 3}, "must be callable"),
        ({"function": "math:pi"}, "must be a function"),
        ({"iteration": 3}, "Did you mean 'iterations'"),
        ({"kernel": "rbf"}, "no setting 'kernel'"),
        ({"optimizer": "none"}, "no optimizer"),
    ],
)
def test_invalid_argument_is_rejected_before_any_write(overrides, message, tmp_path):
    arguments = {"function": compute_sphere, "lower": [0, 0], "upper": [1, 1], "out": tmp_path / "search"}
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.minimize(**arguments | overrides)
    assert not (tmp_path / "search").exists()
