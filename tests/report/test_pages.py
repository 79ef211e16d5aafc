import html
import io
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.report import findings
from leadtime.report.run_page import render_run_files
from leadtime.report.sweep_page import build_sweep_page
from leadtime.storage.artifacts import ArtifactDirectory

# Every test needs a tuned run or a sweep.
pytestmark = pytest.mark.slow

FAST_SETTINGS = {"population": 4, "iterations": 1, "folds": 3, "backend": "local", "workers": 1, "baselines": False}


def extract_text(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def render_files(run):
    return render_run_files(run.record, run.history, run.rows)


def parse_csv(files, name):
    return pd.read_csv(io.BytesIO(files[f"report/{name}.csv"]))


def test_page_contains_sentences_of_text_summary(run_directory):
    run, page = leadtime.load(run_directory), extract_text((run_directory / "report.html").read_text())
    sentences = findings.describe_accuracy(run.record) + findings.describe_search(run.record)
    for sentence in [*sentences, *findings.describe_baselines(run.record, run.verdict), *run.verdict.reasons]:
        assert sentence.replace("`", "") in page
    assert "synthetic data" not in page.lower()


def test_largest_errors_refer_to_source_line_numbers(orders, tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("Past orders\n\n" + orders.to_csv(index=False))
    run = leadtime.tune(path, target="hours", **FAST_SETTINGS)
    largest, lines = parse_csv(render_files(run), "worst-misses"), path.read_text().splitlines()
    assert [float(lines[row - 1].split(",")[-1]) for row in largest["row"]] == largest["actual"].tolist()
    errors = run.rows.query("role == 'test'").eval("abs(predicted - actual)")
    assert largest["off by"].abs().tolist() == pytest.approx(errors.nlargest(10).tolist())


@pytest.mark.parametrize("fixture_name", ["run_directory", "sweep_directory"])
def test_linked_files_exist_and_escape_headers(request, fixture_name):
    directory = request.getfixturevalue(fixture_name)
    links = re.findall(r'href="([^"]+)"', (directory / "report.html").read_text())
    assert len(set(links)) == len(links) and all((directory / link).is_file() for link in links)
    trees = [ElementTree.parse(path) for path in directory.glob("report/*.svg")]
    assert not any(tree.findall(".//{*}script") for tree in trees)
    assert "=1+1" in {text.text for tree in trees for text in tree.findall(".//{*}text")}
    cells = {cell for path in directory.glob("report/*.csv") for cell in pd.read_csv(path, dtype=str).to_numpy().flat}
    assert "'=1+1" in cells and "=1+1" not in cells


@pytest.mark.parametrize("fixture_name", ["run_directory", "sweep_directory"])
def test_report_command_reproduces_files_in_moved_directory(request, fixture_name, run_command, tmp_path):
    directory = request.getfixturevalue(fixture_name)
    moved = shutil.copytree(directory, tmp_path / "moved", ignore=shutil.ignore_patterns("report*"))
    assert run_command("report", moved).returncode == 0
    for path in (directory / "report.html", *directory.glob("report/*")):
        assert (moved / path.relative_to(directory)).read_bytes() == path.read_bytes()


def test_report_command_rejects_directory_without_run(run_command, tmp_path):
    process = run_command("report", tmp_path / "missing")
    assert process.returncode == 2 and "Traceback" not in process.stderr and not (tmp_path / "missing").exists()


def test_synthetic_tables_are_labeled_in_every_file(run_directory, sweep_directory):
    run = leadtime.load(run_directory)
    table = run.record.table.model_copy(update={"name": "Synthetic_blocks.csv"})
    run = replace(run, record=run.record.model_copy(update={"table": table}))
    assert all(b"synthetic" in content for content in render_files(run).values())
    assert set(pd.read_csv(sweep_directory / "report/ranks.csv")["data"]) == {"partly synthetic"}
    for path in sweep_directory.glob("report/*.*.*"):
        assert ("synthetic" in path.read_text()) == path.name.startswith("synthetic")


def test_page_handles_zero_targets_plan_and_fixed_parameters(orders):
    table = orders.assign(hours=(orders["hours"] - 12).clip(0).round(), plan=orders["length"].round())
    fixed_ranges = {"epsilon_range": (0.1, 0.1), "c_range": (1, 1)}
    files = render_files(leadtime.tune(table, target="hours", planned="plan", **fixed_ranges, **FAST_SETTINGS))
    assert parse_csv(files, "errors")["model"].tolist() == ["this model", "the plan"]
    assert "plan" in parse_csv(files, "worst-misses")
    assert [name for name in files if "searched" in name] == ["report/searched-generation-sigma.svg"]
    assert not re.search(rb"\b(nan|inf|None)\b", files["report.html"])


def test_page_size_is_bounded_for_large_run(run_directory):
    run = leadtime.load(run_directory)
    history = run.history.sample(10_000, replace=True, random_state=0, ignore_index=True)
    rows = run.rows.sample(10**6, replace=True, random_state=0, ignore_index=True)
    result = run.record.model_copy(update={"importance": {f"column {index}": 1 / (index + 1) for index in range(376)}})
    files = render_run_files(result, history.assign(generation=history.index // 20), rows.assign(job=rows.index))
    assert len(files["report.html"]) < 300_000
    assert len(parse_csv(files, "drivers")) == 376


def test_rendering_is_thread_safe(run_directory):
    run = leadtime.load(run_directory)
    with ThreadPoolExecutor(4) as executor:
        assert all(files == render_files(run) for files in executor.map(render_files, [run] * 4))


def test_sweep_tables_are_means_over_runs(sweep_directory):
    sweep = leadtime.Sweep.from_directory(ArtifactDirectory(sweep_directory))
    results = [sweep.run("synthetic orders", "pso", seed).record for seed in (0, 1)]
    untuned = [result.baselines["untuned_svr"] for result in results]

    def read_row(name, model):
        return pd.read_csv(sweep_directory / f"report/{name}.csv", index_col=[0, 1]).loc["synthetic orders", model]

    untuned_folds, untuned_fit = read_row("folds", "untuned SVR"), read_row("fit", "untuned SVR")
    assert read_row("folds", "pso")["fold 2"] == pytest.approx(np.mean([result.cv.folds[1] for result in results]))
    assert untuned_folds["fold 2"] == pytest.approx(np.mean([baseline.folds[1] for baseline in untuned]))
    assert untuned_folds["fold 2 std"] == pytest.approx(np.std([baseline.folds[1] for baseline in untuned], ddof=1))
    assert untuned_folds["mean"] == pytest.approx(untuned_fit["test MSE"], rel=0.5)
    assert read_row("test-errors", "pso")["RMSE"] == pytest.approx(np.mean([result.test.rmse for result in results]))
    assert untuned_fit["train R²"] == pytest.approx(np.mean([baseline.train.r2 for baseline in untuned]))
    assert read_row("parameters", "pso")["gamma"] == pytest.approx(0.5 / results[0].best.sigma ** 2)
    mean_mape = pd.read_csv(sweep_directory / "report/average-mape.csv", index_col=0)["MAPE %"]
    assert mean_mape["pso"] == pytest.approx(sweep.summary.query("optimizer == 'pso'")["mape"].mean())


def test_page_size_is_bounded_for_sweep_of_1000_runs(sweep_directory):
    summary = pd.read_parquet(sweep_directory / "summary.parquet")
    copies = (
        summary.assign(table=summary["table"] + str(index % 25), seed=summary["seed"] + index // 25 * 2)
        for index in range(125)
    )
    files = build_sweep_page(pd.concat(copies, ignore_index=True), ArtifactDirectory(sweep_directory)).to_files()
    assert len(files["report.html"]) < 700_000
    assert len(parse_csv(files, "runs")) == 1000


def test_sweep_page_renders_when_all_runs_failed(sweep_directory):
    summary = pd.read_parquet(sweep_directory / "summary.parquet").assign(status="failed", error="The disk is full.")
    page = build_sweep_page(summary, ArtifactDirectory(sweep_directory)).to_files()["report.html"].decode()
    assert "0 of 8 runs finished" in page and "The disk is full." in page


def test_notebook_fragment_has_no_file_links(run_directory, sweep_directory):
    sweep = leadtime.Sweep.from_directory(ArtifactDirectory(sweep_directory))
    for run_or_sweep in (leadtime.load(run_directory), sweep, leadtime.Sweep(sweep.summary, None)):
        fragment = run_or_sweep._repr_html_()
        assert "<svg" in fragment and "<table" in fragment
        assert not re.search("<script|<body|href=", fragment)


def test_loading_run_imports_no_page_libraries(run_directory):
    code = (
        f"import leadtime, sys; print(leadtime.load({str(run_directory)!r})); "
        "sys.exit('jinja2' in sys.modules or 'leather' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
