"""Files written by leadtime 0.1.0 (commit 21a683b) load, resume and predict as they did in that version.

scripts/make_stored_fixtures.py wrote format-1/, and format-1/expected/ holds that version's results for uninterrupted
runs. Stored values are compared exactly. Recomputed values have a tolerance, because CPU models round differently.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.jobs.store import StoredJob
from leadtime.optimizers import create

FIXTURES = Path(__file__).parent / "format-1"
EXPECTED = FIXTURES / "expected"
TABLE = FIXTURES / "orders.csv"
JOB_ID = "orders-0a1b2c"
LOCAL = {"backend": "local", "workers": 1}

OPTIMIZERS = ["nhpso-jtvac", "pso", "bat", "ga", "goa", "random", "grid", "cmaes", "tpe"]
SWEEP_OPTIMIZERS = ["pso", "ga", "random"]
SWEEP_SEED = 7
PARAMETERS = ["C", "epsilon", "sigma"]
GENERATION_COUNT = 4
CHECKPOINTED_GENERATIONS = 2

PARAMETER_RTOL = 1e-6
STORED_MODEL_RTOL = 1e-6
REFIT_RTOL = 5e-3


@pytest.fixture
def copy_fixture(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


def read_expected(name):
    # `float` restores every bit, which the default parser of some pandas versions does not.
    converters = dict.fromkeys([*PARAMETERS, "score", "mape", "rmse"], lambda text: float(text or "nan"))
    return pd.read_csv(EXPECTED / name, converters=converters)


def assert_history_matches(run, name, stored_generations):
    """Compare the first `stored_generations` generations exactly, and the others with a tolerance."""
    history, expected = run.history, read_expected(f"{name}/history.csv")
    # Rounding can decide whether a borderline candidate is pruned, which does not change the following proposals.
    same = history["status"] == expected["status"]
    assert (~same).sum() <= 1
    pd.testing.assert_frame_equal(history[same], expected[same], check_dtype=False, rtol=REFIT_RTOL)
    np.testing.assert_allclose(history[PARAMETERS], expected[PARAMETERS], rtol=PARAMETER_RTOL)
    stored = expected["generation"] < stored_generations
    pd.testing.assert_frame_equal(history[stored], expected[stored], check_dtype=False, check_exact=True)


def assert_predictions_match(model, name, rtol):
    predictions, expected = model.predict(FIXTURES / "new-orders.csv"), read_expected(f"{name}/predictions.csv")
    assert list(predictions.columns) == list(expected.columns)
    # Finish dates are rounded to days, so a difference within `rtol` could change them.
    columns = ["prediction", "mean", "p80", "p90"]
    np.testing.assert_allclose(predictions[columns], expected[columns], rtol=rtol)


def assert_run_matches(run, name, stored_generations, rtol=REFIT_RTOL):
    assert_history_matches(run, name, stored_generations)
    assert_predictions_match(run, name, rtol)
    expected = json.loads((EXPECTED / name / "result.json").read_text())
    assert list(run.model.features) == expected["features"]
    assert run.result["best"]["kernel"] == expected["best"]["kernel"]
    for parameter in PARAMETERS:
        assert run.result["best"][parameter] == pytest.approx(expected["best"][parameter], rel=PARAMETER_RTOL)
    for metric in ("mape", "mae", "rmse"):
        assert run.result["test"][metric] == pytest.approx(expected["test"][metric], rel=rtol)


def get_searched_generations(events, run_name=""):
    return [event.generation for event in events if event.stage == "searching" and event.run == run_name]


@pytest.mark.parametrize("name", [*OPTIMIZERS, "pareto"])
def test_interrupted_run_resumes_from_checkpoint(name, copy_fixture):
    directory, events = copy_fixture(f"interrupted/{name}"), []
    run = leadtime.resume(directory, table=TABLE, progress=events.append, **LOCAL)
    assert get_searched_generations(events) == [3, 4]
    assert_run_matches(run, name, CHECKPOINTED_GENERATIONS)
    assert_predictions_match(leadtime.Model.load(directory), name, REFIT_RTOL)


def test_finished_pareto_run_loads():
    run = leadtime.load(FIXTURES / "pareto")
    assert len(run.result["front"]) == 3
    assert_run_matches(run, "pareto", GENERATION_COUNT, STORED_MODEL_RTOL)
    assert_predictions_match(leadtime.Model.load(FIXTURES / "pareto"), "pareto", STORED_MODEL_RTOL)


@pytest.mark.parametrize("point", [1, 3])
def test_choose_refits_pareto_point_without_searching(point, copy_fixture, tmp_path):
    events = []
    leadtime.choose(copy_fixture("pareto"), point, out=tmp_path / "chosen", table=TABLE, progress=events.append)
    assert get_searched_generations(events) == []
    assert_run_matches(leadtime.load(tmp_path / "chosen"), f"pareto-point-{point}", GENERATION_COUNT)


def assert_summary_matches(sweep, rtol):
    expected = read_expected("sweep-summary.csv").drop(columns=["error", "seconds"])
    pd.testing.assert_frame_equal(sweep.summary[expected.columns], expected, check_dtype=False, rtol=rtol)
    comparison = sweep.compare("mape")
    assert comparison.blocks == 1
    means = comparison.spread.set_index("optimizer")["mean"].to_dict()
    assert means == pytest.approx(expected.set_index("optimizer")["mape"].to_dict(), rel=rtol)


def test_interrupted_sweep_runs_only_remaining_generations(copy_fixture):
    events = []
    sweep = leadtime.resume(copy_fixture("interrupted-sweep"), table=FIXTURES, progress=events.append, **LOCAL)
    assert_summary_matches(sweep, REFIT_RTOL)
    for optimizer, stored_generations in {"pso": GENERATION_COUNT, "ga": CHECKPOINTED_GENERATIONS, "random": 0}.items():
        searched = get_searched_generations(events, f"orders-{optimizer}-{SWEEP_SEED}")
        assert searched == list(range(stored_generations + 1, GENERATION_COUNT + 1))
        run = sweep.run("orders", optimizer, SWEEP_SEED)
        assert_run_matches(run, f"sweep-{optimizer}", stored_generations)


def test_finished_sweep_loads_without_searching(copy_fixture):
    events = []
    sweep = leadtime.resume(copy_fixture("sweep"), table=FIXTURES, progress=events.append, **LOCAL)
    assert {event.stage for event in events} == {"done"}
    assert_summary_matches(sweep, rtol=1e-12)
    for optimizer in SWEEP_OPTIMIZERS:
        run = sweep.run("orders", optimizer, SWEEP_SEED)
        assert_run_matches(run, f"sweep-{optimizer}", GENERATION_COUNT, STORED_MODEL_RTOL)


@pytest.mark.parametrize(("name", "expected_texts"), [("pareto", ["Pareto", "hours"]), ("sweep", SWEEP_OPTIMIZERS)])
@pytest.mark.slow
def test_report_command_writes_report(name, expected_texts, copy_fixture):
    directory = copy_fixture(name)
    subprocess.run([sys.executable, "-m", "leadtime", "report", directory], check=True, timeout=120)
    report = (directory / "report.html").read_text("utf-8")
    assert [text for text in expected_texts if text not in report] == []


@pytest.fixture
def job(copy_fixture, monkeypatch):
    monkeypatch.setenv("LEADTIME_JOBS", str(copy_fixture("jobs")))
    return StoredJob(JOB_ID)


def test_job_record_and_status_load(job):
    stored = json.loads((FIXTURES / "jobs" / JOB_ID / "job.json").read_text())
    assert job.record.spec.items() >= stored["order"].items()
    assert (job.record.out, job.record.submitted, job.record.version) == (None, stored["submitted"], "0.1.0")
    status = job.read_status()
    assert (status.id, status.state, status.submitted) == (JOB_ID, "stopped", stored["submitted"])
    assert [(event.stage, event.generation, event.generations) for event in status.progress] == [("searching", 2, 4)]


def test_job_results_resume_from_checkpoint(job, tmp_path):
    table, events = tmp_path / "jobs" / JOB_ID / "inputs" / "0" / "orders.csv", []
    run = leadtime.resume(job.results, table=table, progress=events.append, **LOCAL)
    assert get_searched_generations(events) == [3, 4]
    assert_run_matches(run, "job", CHECKPOINTED_GENERATIONS)
    (change,) = run.record.code_changes
    assert (change.generation_count, change.before) == (CHECKPOINTED_GENERATIONS, None)


@pytest.mark.parametrize("name", ["pso", "nhpso-jtvac", "bat", "ga", "cmaes", "pareto"])
def test_restored_optimizer_continues_with_same_proposals(name):
    method, objective_count = ("pso", 2) if name == "pareto" else (name, 1)
    # A saved state holds no options, and the bat's velocity had no bound in that version.
    options = {"max_speed": np.inf} if name == "bat" else {}
    optimizer = create(
        method, [-5, -5], [5, 5], population=12, iterations=8, seed=0, objectives=objective_count, **options
    )
    with np.load(FIXTURES / "optimizers" / f"{name}.npz") as state:
        optimizer.restore(state)
    with np.load(EXPECTED / f"optimizer-{name}.npz") as expected:
        for generation, scores in enumerate(expected["scores"]):
            points, thresholds = optimizer.ask()
            np.testing.assert_allclose(points, expected["points"][generation], rtol=PARAMETER_RTOL)
            np.testing.assert_allclose(thresholds, expected["thresholds"][generation], rtol=PARAMETER_RTOL)
            optimizer.tell(scores)
        np.testing.assert_allclose(optimizer.best_point, expected["best_point"], rtol=PARAMETER_RTOL)
        assert optimizer.best_score == pytest.approx(expected["best_score"], rel=PARAMETER_RTOL)


def test_fixtures_record_no_absolute_path():
    assert [path for path in FIXTURES.rglob("*.json") if '"/' in path.read_text("utf-8")] == []
