"""Sweeps that grow: extensions, variants, optimizer seeds, and reports before the end."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import leadtime
from leadtime.config.sweep_plan import list_runs, plan_sweep
from leadtime.storage.artifacts import ArtifactDirectory
from leadtime.workflows.report import write_report
from leadtime.workflows.sweep_request import SweepRequest

FIXTURES = Path(__file__).parents[1] / "stored/format-1"
LOCAL = {"backend": "local", "workers": 1}
SLOW_PSO = {"name": "Slow PSO", "optimizer": "pso", "options": {"max_speed": 0.01}}


def read_files(directory, pattern="**/*"):
    return {path: path.read_bytes() for path in directory.glob(pattern) if path.is_file() and path.name != ".lock"}


def list_searched_runs(events):
    return {event.run for event in events if event.stage == "searching"}


@pytest.fixture(scope="module")
def config(orders_csv):
    search = {"recipe": "sewing", "select": "none", "population": 4, "iterations": 2, "folds": 2, "baselines": False}
    tables = [{"path": str(orders_csv), "target": "hours"}]
    return {"tables": tables, "optimizers": ["pso"], "seeds": [0], **search, **LOCAL}


@pytest.fixture(scope="module")
def first_sweep(config, tmp_path_factory):
    leadtime.sweep(config, out=(directory := tmp_path_factory.mktemp("sweep")))
    return directory


@pytest.fixture
def out(first_sweep, tmp_path):
    return shutil.copytree(first_sweep, tmp_path / "out")


@pytest.mark.slow
def test_extended_sweep_equals_sweep_run_at_once(config, out, orders):
    tables = [*config["tables"], {"name": "lengths", "path": orders, "target": "length"}]
    larger, events = config | {"tables": tables, "optimizers": ["pso", "ga"], "seeds": [0, 1]}, []
    stored_files = read_files(out, "orders-pso-0/**/*")
    extended = leadtime.sweep(larger, out=out, extend=True, progress=events.append)
    expected = leadtime.sweep(larger).summary.drop(columns="seconds")
    assert_frame_equal(extended.summary.drop(columns="seconds"), expected, check_exact=True)
    assert list_searched_runs(events) == set(expected["folder"]) - {"orders-pso-0"}
    assert read_files(out, "orders-pso-0/**/*") == stored_files
    assert_frame_equal(leadtime.resume(out).summary, extended.summary)
    assert "8 of 8 runs finished" in (out / "report.html").read_text()


@pytest.mark.slow
def test_interrupted_extension_resumes_and_keeps_runs_that_config_omits(config, out):
    def raise_interrupt(progress):
        if progress.generation == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        leadtime.sweep(config | {"seeds": [5]}, out=out, extend=True, progress=raise_interrupt)
    assert not (out / "summary.parquet").exists()
    summary = leadtime.resume(out, **LOCAL).summary
    assert summary[["seed", "status"]].to_numpy().tolist() == [[0, "done"], [5, "done"]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iterations": 3}, "iterations is 2 in the sweep and 3 here"),
        ({"exact": True, "folds": 3}, "folds is 2 .*; exact is False"),
        ({"optimizer_options": {"pso": {"c1": 1}}}, "'pso' on 'orders' would not be comparable.*variant"),
        ({"optimizers": [{"name": "pso", "optimizer": "ga"}]}, "it is pso with"),
        ({"optimizers": [{"name": "PSO", "optimizer": "ga"}], "seeds": [0]}, "share the directory orders-pso-0"),
        ({"optimizers": ["psoo"]}, "no optimizer 'psoo'"),
    ],
)
def test_incomparable_extension_is_rejected_before_any_write(config, out, changes, message):
    files = read_files(out)
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.sweep(config | {"seeds": [0, 1]} | changes, out=out, extend=True)
    assert read_files(out) == files


def test_extension_rejects_changed_data(config, out, orders, orders_csv):
    changed = [{"name": "orders", "path": orders.head(299), "target": "hours"}]
    with pytest.raises(leadtime.InputError, match="table 'orders' has changed"):
        leadtime.sweep(config | {"tables": changed}, out=out, extend=True)
    with pytest.raises(leadtime.InputError, match=r"`known_from` .* has changed"):
        leadtime.sweep(config, out=out, extend=True, known_from=orders_csv)
    result = json.loads((path := out / "orders-pso-0/result.json").read_text())
    result["rows"]["train"] += 1
    path.write_text(json.dumps(result))
    with pytest.raises(leadtime.InputError, match="splits the table 'orders' differently"):
        leadtime.sweep(config, out=out, extend=True)


def test_extension_needs_existing_sweep(config, tmp_path):
    with pytest.raises(leadtime.InputError, match="existing sweep"):
        leadtime.sweep(config, out=tmp_path / "missing", extend=True)
    assert not (tmp_path / "missing").exists()


@pytest.mark.slow
def test_command_extends_format_1_sweep(run_command, tmp_path):
    out = shutil.copytree(FIXTURES / "sweep", tmp_path / "out")
    stored_files = read_files(out, "orders-*/**/*")
    (tmp_path / "study.toml").write_text(f"""
        population = 6
        iterations = 3
        folds = 3
        baselines = false
        optimizers = ["pso", "ga", "random", {{ name = "wide", optimizer = "bat", options = {{ walk = 0.5 }} }}]
        seeds = [7]
        [[tables]]
        path = {json.dumps(str(FIXTURES / "orders.csv"))}
        target = "hours"
        drop = ["ordered", "delivered"]""")
    process = run_command("sweep", tmp_path / "study.toml", "--out", out, "--extend", "--backend", "local")
    assert process.returncode == 0, process.stderr
    assert read_files(out, "orders-*/**/*").items() > stored_files.items()
    sweep = leadtime.resume(out)
    assert sweep.summary["optimizer"].tolist() == ["pso", "ga", "random", "wide"] and sweep.compare().blocks == 1
    old, new = (sweep.run("orders", name, 7) for name in ("pso", "wide"))
    assert_frame_equal(old.rows[["role", "fold"]], new.rows[["role", "fold"]])
    assert old.record.features == new.record.features


def test_format_1_sweep_keeps_its_optimizer_options(tmp_path):
    content = json.loads((FIXTURES / "sweep/sweep.json").read_text())
    content["config"] |= {"recipe": "sewing", "optimizers": ["pso", "bat"], "optimizer_options": {"pso": {"c1": 1}}}
    content["config"]["tables"][0]["optimizer_options"] = {"bat": {"walk": 0.3}}
    (tmp_path / "sweep.json").write_text(json.dumps(content))
    runs = list_runs(ArtifactDirectory(tmp_path).read_record("sweep.json", SweepRequest).build_plan())
    options = [run.settings.get_optimizer_options() for run in runs]
    assert options == [{"c1": 2, "c2": 2}, {"max_speed": 1e9, "walk": 0.3}]


@pytest.mark.slow
def test_variants_and_optimizer_seeds_share_split(config, out):
    sweep = leadtime.sweep(config | {"optimizers": ["pso", SLOW_PSO], "optimizer_seeds": [0, 1]}, out=out, extend=True)
    folders = ["orders-pso-0", "orders-slow_pso-0", "orders-pso-0.1", "orders-slow_pso-0.1"]
    assert sweep.summary["folder"].tolist() == folders and sweep.compare().blocks == 2
    runs = [sweep.run("orders", name, 0, seed) for name in ("pso", "Slow PSO") for seed in (0, 1)]
    assert all(run.rows[["role", "fold"]].equals(runs[0].rows[["role", "fold"]]) for run in runs)
    assert len({tuple(run.history["C"]) for run in runs}) == 4
    assert runs[2].record.settings.optimizer_options == {"pso": {"c1": 1.5, "c2": 1.5, "max_speed": 0.01}}
    errors = pd.read_csv(out / "report/test-errors.csv", index_col="model")
    assert errors.loc["pso", "MAE std"] == pytest.approx(sweep.summary.query("optimizer == 'pso'")["mae"].std())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"optimizer": "pso"}, "needs a name"),
        ({"name": "large", "optimizer": "pso", "population": 50}, "no setting 'population' in an entry"),
        ({"name": "pso", "optimizer": "pso", "options": {"c1": 1}}, "share the directory"),
        (SLOW_PSO | {"options": 3}, "`optimizer_options` cannot be 3"),
    ],
)
def test_invalid_variant_is_rejected(config, entry, message):
    with pytest.raises(leadtime.InputError, match=message):
        plan_sweep(config | {"optimizers": ["pso", entry]}, {})


@pytest.mark.slow
def test_report_renders_while_sweep_holds_lock(config, tmp_path):
    pages = []

    def render_report(progress):
        if progress.stage in ("preparing", "done"):
            pages.append(Path(write_report(tmp_path)).read_text())
            with pytest.raises(leadtime.InputError, match="locked"):
                leadtime.resume(tmp_path)

    sweep = leadtime.sweep(
        config | {"optimizers": ["pso", "ga"], "seeds": [0, 1]}, out=tmp_path, progress=render_report
    )
    assert sweep.failed.empty and "0 of 4 runs finished" in pages[0]
    partial_page = next(page for page in pages if "0 of 4 runs finished" not in page)
    assert "is not finished" in partial_page and "Test errors" in partial_page and "Failed runs" not in partial_page
    assert "is not finished" not in (tmp_path / "report.html").read_text()
