"""A user's fitness, function and estimator, named as MODULE:NAME."""

import json
import sys
from contextlib import chdir
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import leadtime
from leadtime.backends.ray.embedded import start_embedded_ray
from leadtime.jobs import rpc
from leadtime.jobs.client import JobClient
from leadtime.jobs.runner import run_job
from leadtime.jobs.spec import build_spec
from leadtime.resources import MIB
from leadtime.storage.directory import Directory
from leadtime.workflows.report import write_report

SOURCE = """
import os

def compute_mae(actual, predicted):
    return abs(actual - predicted).mean()

def compute_partial(actual, predicted):
    if (error := compute_mae(actual, predicted)) > 3:
        raise OverflowError("too large")
    return error - 10

def compute_or_exit(x):
    return os._exit(1) if x[0] < 0.2 else x[0]

def create_search():
    import leadtime, scipy.stats, sklearn.linear_model

    distributions = {"alpha": scipy.stats.loguniform(0.001, 1)}
    return leadtime.SwarmSearchCV(sklearn.linear_model.Ridge(), distributions, population=3, cv=2, n_jobs=1)

def load_data():
    return [[k, k % 3] for k in range(20)], [k % 7 + k for k in range(20)]
"""
FUNCTION_JOB = {"function": "my_code:compute_or_exit", "lower": [0], "upper": [1], "optimizer": "grid"}
FUNCTION_JOB |= {"population": 3, "iterations": 0}
ESTIMATOR_JOB = {"estimator": "my_code:create_search", "data": "my_code:load_data", "iterations": 1, "seed": 3}


@pytest.fixture(autouse=True)
def code_file(tmp_path, monkeypatch):
    (tmp_path / "my_code.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield tmp_path / "my_code.py"
    sys.modules.pop("my_code", None)


@pytest.fixture
def settings(orders_csv, fast_settings):
    return {"path": str(orders_csv), "target": "hours", "learn_weights": False, **fast_settings}


def test_user_fitness_matches_builtin_metric(settings):
    builtin, own = (leadtime.tune(config=settings, exact=True, fitness=name) for name in ("mae", "my_code:compute_mae"))
    assert_frame_equal(own.history, builtin.history)


def test_fitness_may_be_negative_and_may_raise(settings):
    run = leadtime.tune(config=settings, fitness="my_code:compute_partial")
    assert "failed" in set(run.history["status"]) and "dropped" not in set(run.history["status"])
    assert run.record.cv.score == run.history["score"].min() < 0


@pytest.mark.parametrize(
    ("name", "message"),
    [("my_code:absent", "no attribute"), ("my_code:load_data", "must accept"), ("median", "MODULE:NAME")],
)
def test_invalid_fitness_is_rejected_before_any_write(name, message, settings, tmp_path):
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.tune(config=settings, fitness=name, out="run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_loading_and_reporting_import_no_fitness(settings, orders, tmp_path):
    config = {"tables": [{"path": settings.pop("path")}], "optimizers": ["pso"], **settings}
    leadtime.sweep(config, fitness="my_code:compute_mae,rmse", out="study")
    del sys.modules["my_code"]
    run = leadtime.load("study/orders-pso-0")
    assert len(run.predict(orders)) == len(orders) and "my_code:compute_mae" in str(run)
    write_report("study")
    write_report("study/orders-pso-0")
    assert "my_code" not in sys.modules


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"function": "my_code:compute_or_exit"}, "also needs `lower`"),
        (FUNCTION_JOB | {"upper": [-1]}, "lower <= upper"),
        (FUNCTION_JOB | {"path": "orders.csv"}, "no setting 'path'"),
        (ESTIMATOR_JOB | {"estimator": "my_code:load_data"}, "must return a SwarmSearchCV"),
    ],
)
def test_invalid_search_job_is_rejected(config, message):
    with pytest.raises(leadtime.InputError, match=message):
        build_spec(config, None, {})


@pytest.mark.slow
def test_jobs_on_ray_match_local_searches(settings, code_file, tmp_path, monkeypatch):
    def call_procedure(procedure, job_id, extra_files, **_options):
        Directory("upload").write_files(extra_files)
        with chdir("upload"):
            getattr(rpc, procedure)(job_id)

    settings |= {"fitness": "my_code:compute_mae", "exact": True, "baselines": True, "compare_with": "untuned_svr"}
    local_run, local_minimum = leadtime.tune(config=settings), leadtime.minimize(**FUNCTION_JOB, workers=1)
    module = sys.modules["my_code"]
    local_search = module.create_search().set_params(iterations=1, random_state=3).fit(*module.load_data())
    monkeypatch.setenv("LEADTIME_JOBS", str(tmp_path / "jobs"))
    with patch("leadtime.jobs.gateway.Gateway") as gateway_class:
        gateway_class.return_value.call_procedure = call_procedure
        job_ids = [JobClient("unused").submit(config) for config in (FUNCTION_JOB, ESTIMATOR_JOB, settings)]
    # From here on, only the jobs' copies of the code exist, and no worker has them on its import path.
    del sys.modules["my_code"]
    code_file.unlink()
    with start_embedded_ray(1, 100 * MIB, 1000 * MIB):
        minimum, _, run = (run_job(job_id, lambda progress: None) for job_id in job_ids)
    assert_frame_equal(run.history, local_run.history, check_exact=True)
    assert_frame_equal(minimum.history, local_minimum.history, check_exact=True)
    assert minimum.history["error"].dropna().tolist() == ["The worker process ended."]
    results = tmp_path / "jobs" / job_ids[1] / "results"
    scores = pd.read_parquet(results / "history.parquet")["score"]
    np.testing.assert_array_equal(-scores, local_search.cv_results_["mean_test_score"])
    assert json.loads((results / "best.json").read_text())["score"] == -local_search.best_score_
