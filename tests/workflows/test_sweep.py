import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVR

import leadtime
from leadtime.tuning.preprocessing import Preprocessing

SMALL_SEARCH = {
    "recipe": "shipyard",
    "select": "none",
    "population": 5,
    "iterations": 3,
    "folds": 3,
    "baselines": False,
}
LOCAL = {"backend": "local", "workers": 2}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def config(orders_csv):
    tables = [
        {"name": "hours", "path": str(orders_csv), "target": "hours"},
        {"name": "lengths", "path": str(orders_csv), "target": "length", "exact": True},
    ]
    return {"tables": tables, "optimizers": ["nhpso-jtvac", "ga"], "seeds": [0, 1], **SMALL_SEARCH}


@pytest.fixture(scope="module")
def finished_sweep(config, tmp_path_factory):
    return leadtime.sweep(config, out=tmp_path_factory.mktemp("sweep"), **LOCAL)


@pytest.fixture
def write_config(orders_csv, tmp_path):
    def write_toml(**settings):
        lines = [f"{key} = {json.dumps(value)}" for key, value in (SMALL_SEARCH | LOCAL | settings).items()]
        table = ["[[tables]]", f"path = {json.dumps(str(orders_csv))}", 'target = "hours"']
        (tmp_path / "sweep.toml").write_text("\n".join(lines + table))
        return tmp_path / "sweep.toml"

    return write_toml


def test_each_run_equals_standalone_run(config, finished_sweep):
    assert len(finished_sweep.summary) == 8
    for row in finished_sweep.summary.itertuples():
        table = next(table for table in config["tables"] if table["name"] == row.table)
        settings = {
            "target": table["target"],
            "exact": table.get("exact"),
            "optimizer": row.optimizer,
            "seed": row.seed,
        }
        standalone = leadtime.tune(table["path"], backend="local", workers=1, **settings, **SMALL_SEARCH)
        in_sweep = finished_sweep.run(row.table, row.optimizer, row.seed)
        assert_frame_equal(in_sweep.history, standalone.history, check_exact=True)
        assert in_sweep.result["test"] == standalone.result["test"] and row.mape == standalone.result["test"]["mape"]


def test_optimizers_share_split_and_folds_of_seed(finished_sweep):
    def get_split(optimizer, seed):
        return finished_sweep.run("hours", optimizer, seed).rows[["role", "fold"]]

    assert get_split("ga", 0).equals(get_split("nhpso-jtvac", 0))
    assert not get_split("ga", 0).equals(get_split("ga", 1))


def test_table_is_preprocessed_once_per_seed(config, monkeypatch):
    prepared, original_fit = [], Preprocessing.fit

    def record_fit(dataset, split, settings):
        prepared.append((settings.target, settings.seed))
        return original_fit(dataset, split, settings)

    monkeypatch.setattr(Preprocessing, "fit", record_fit)
    assert leadtime.sweep(config, iterations=0, **LOCAL).failed.empty
    assert Counter(prepared) == {("hours", 0): 1, ("hours", 1): 1, ("length", 0): 1, ("length", 1): 1}


@pytest.mark.parametrize(
    ("common", "last_table", "message"),
    [
        ({"optimisers": ["pso"]}, {}, "optimisers.*optimizers"),
        ({}, {"iteratons": 5}, "table 2.*iterations"),
        ({}, {"target": "huors"}, "huors.*hours"),
        ({"optimizers": ["pso", "swarm"]}, {}, "swarm"),
        ({"optimizer_options": {"ga": {"mutaton": 0.1}}}, {}, "mutaton"),
    ],
)
def test_invalid_config_is_rejected_before_any_write(config, tmp_path, common, last_table, message):
    first, last = config["tables"]
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.sweep(config | common | {"tables": [first, last | last_table]}, out=tmp_path / "out", **LOCAL)
    assert not (tmp_path / "out").exists()


def test_failed_run_is_recorded_and_other_runs_finish(write_config, run_command, tmp_path):
    out = tmp_path / "out"

    def block_history_write(progress):
        if progress.run == "orders-ga-0":
            (out / "orders-ga-0" / "history.parquet").mkdir(exist_ok=True)

    sweep = leadtime.sweep(write_config(optimizers=["pso", "ga", "bat"]), out=out, progress=block_history_write)
    assert sweep.summary["status"].tolist() == ["done", "failed", "done"]
    assert "history.parquet" in pd.read_csv(out / "report/failed.csv")["error"].item()
    with pytest.raises(leadtime.InputError, match="no finished run"):
        sweep.run("orders", "ga")

    process = run_command("resume", out, "--backend", "local")
    assert process.returncode == 1 and "1 of 3 runs failed" in process.stderr and "orders-ga-0 failed" in process.stdout

    (out / "orders-ga-0" / "history.parquet").rmdir()
    assert leadtime.resume(out, **LOCAL).failed.empty
    assert "Failed runs" not in (out / "report.html").read_text()


def test_resumed_sweep_equals_uninterrupted_sweep(config, finished_sweep, tmp_path):
    stages = set()

    def raise_interrupt(progress):
        stages.add(progress.stage)
        if "done" in stages and progress.generation == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        leadtime.sweep(config, out=tmp_path, progress=raise_interrupt, backend="local", workers=1)
    assert not (tmp_path / "summary.parquet").exists()
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/result.json")}
    assert 0 < len(modification_times) < 8

    resumed = leadtime.resume(tmp_path, **LOCAL)
    assert_frame_equal(
        resumed.summary.drop(columns="seconds"), finished_sweep.summary.drop(columns="seconds"), check_exact=True
    )
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}


def test_choose_refits_front_point_of_sweep_run(write_config, run_command, tmp_path):
    config = write_config(optimizers=["pso", "ga"], fitness="mape,rmse", population=12, iterations=8)
    run = leadtime.sweep(config, out=tmp_path / "out").run("orders", "pso")
    assert (tmp_path / "out/report/orders.front.svg").is_file()
    for point in run.result["front"]:
        assert run.history.query(f"mape < {point['mape']} and rmse < {point['rmse']}").empty

    other = next(point for point in run.result["front"] if not point["chosen"])
    process = run_command(
        "choose", tmp_path / "out/orders-pso-0", "--point", other["point"], "--out", tmp_path / "other"
    )
    assert process.returncode == 0, process.stderr
    chosen = leadtime.load(tmp_path / "other")
    assert (chosen.result["best"]["C"], chosen.result["cv"]["score"]) == (other["C"], other["mape"])
    assert_frame_equal(chosen.history, run.history)
    assert pd.read_csv(tmp_path / "other/report/front.csv").query("chosen")["point"].item() == other["point"]


def test_each_fitness_matches_scikit_learn_metric(orders, tmp_path):
    measures = {
        "mape": lambda actual, predicted: 100 * metrics.mean_absolute_percentage_error(actual, predicted),
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "mse": metrics.mean_squared_error,
        "log_error": lambda actual, predicted: metrics.mean_absolute_error(np.log(actual), np.log(predicted)),
    }
    frame = orders[["length", "width", "hours"]]
    tables = [{"name": name, "path": frame, "target": "hours", "fitness": name} for name in measures]
    fixed = {"c_range": (2, 2), "epsilon_range": (0.05, 0.05), "sigma_range": (0.5, 0.5)}
    sweep = leadtime.sweep({"tables": tables}, out=tmp_path, exact=True, **fixed, **SMALL_SEARCH, **LOCAL)

    folds = sweep.run("mape", "nhpso-jtvac").rows["fold"].dropna().astype(int)
    train = frame.loc[folds.index]
    scaled, hours = (train - train.min()) / (train.max() - train.min()), train["hours"]
    svr = SVR(C=2, epsilon=0.05, gamma=2)
    values = cross_val_predict(svr, scaled[["length", "width"]], scaled["hours"], cv=PredefinedSplit(folds))
    predicted = hours.min() + values * np.ptp(hours)
    for run in sweep.summary.itertuples():
        expected = np.mean([measures[run.table](hours[folds == k], predicted[folds == k]) for k in folds.unique()])
        assert (run.cv_score, run.cold_score) == pytest.approx((expected, expected), rel=0.01)


def test_reference_optimizers_get_same_budget(write_config, tmp_path):
    pytest.importorskip("cmaes")
    pytest.importorskip("optuna")
    names = ["pso", "random", "grid", "cmaes", "tpe"]
    sweep = leadtime.sweep(write_config(optimizers=names, exact=True), out=tmp_path / "out")
    histories = [sweep.run("orders", name).history for name in names]
    assert [len(history) for history in histories] == [20] * 5
    assert len({tuple(history["C"]) for history in histories}) == 5
    assert sorted(sweep.compare().ranks["optimizer"]) == sorted(names)


def test_load_rejects_sweep_directory(finished_sweep):
    with pytest.raises(leadtime.InputError, match="name one of the run directories"):
        leadtime.load(finished_sweep.directory)


def test_compare_returns_statistics_and_rejects_unknown_measure(finished_sweep):
    means = finished_sweep.compare("mape").spread.set_index(["table", "optimizer"])["mean"]
    assert means["hours", "ga"] == pytest.approx(
        finished_sweep.summary.query("table == 'hours' and optimizer == 'ga'").mape.mean()
    )
    with pytest.raises(leadtime.InputError, match="Choose from"):
        finished_sweep.compare("bias")
