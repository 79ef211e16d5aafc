from pathlib import Path

import pandas as pd
import pytest

import leadtime
from leadtime.config.files import load_config
from leadtime.config.sweep_plan import plan_sweep
from leadtime.evaluation.comparison import compare_optimizers

CONFIGS = Path(__file__).parents[1] / "configs"
MIN_BUDGET = {"population": 4, "iterations": 0, "backend": "local"}


def list_runs(name):
    tables = plan_sweep(load_config(CONFIGS / f"{name}.toml"), {})
    return [(table, run.settings) for table in tables for run in table.runs]


@pytest.mark.parametrize(("paper", "iterations"), [("shipyard", 500), ("sewing", 200)])
def test_full_study_has_paper_budget_and_enough_seeds(paper, iterations):
    runs = list_runs(paper)
    assert {(run.recipe, run.population, run.iterations, run.exact) for _, run in runs} == {
        (paper, 20, iterations, True)
    }
    summary = pd.DataFrame({"table": table.name, "optimizer": run.optimizer, "seed": run.seed} for table, run in runs)
    comparison = compare_optimizers(summary.assign(status="done", cv_score=1.0))
    assert comparison.blocks >= comparison.blocks_needed


@pytest.mark.parametrize("paper", ["shipyard", "sewing"])
def test_quick_study_differs_only_in_budget(paper):
    def get_non_budget_settings(name):
        budget = {"population", "iterations", "optimizer", "seed"}
        return {(table.source, run.model_dump_json(exclude=budget)) for table, run in list_runs(name)}

    assert get_non_budget_settings(f"{paper}-quick") == get_non_budget_settings(paper)


@pytest.mark.parametrize(
    ("paper", "models", "figures"),
    [
        ("shipyard", {"untuned SVR", "ElasticNet", "AdaBoost"}, {"elimination", "untuned_svr"}),
        ("sewing", {"neural network", "grid-searched SVR"}, {"grey-grades", "neural_network"}),
    ],
)
@pytest.mark.slow
def test_quick_study_reports_paper_models(paper, models, figures, tmp_path):
    config = load_config(CONFIGS / f"{paper}-quick.toml")
    tables = [
        table | {"path": pd.read_csv(table["path"], nrows=200), "name": Path(table["path"]).stem}
        for table in config["tables"]
    ]
    sweep = leadtime.sweep(config | {"tables": tables, "seeds": [0]}, out=tmp_path, **MIN_BUDGET)
    assert sweep.failed.empty
    errors = pd.read_csv(tmp_path / "report/test-errors.csv")
    assert set(errors["model"]) == models | set(config["optimizers"]) and set(errors["data"]) == {"synthetic"}
    assert figures <= {path.name.split(".")[-2] for path in tmp_path.glob("report/*.svg")}


@pytest.mark.slow
def test_single_run_example_config_runs(tmp_path):
    blocks = pd.read_csv(CONFIGS / "data/synthetic_assembly.csv", nrows=300)
    result = leadtime.tune(blocks, config=CONFIGS / "tune.toml", **MIN_BUDGET).result
    assert "paint_code" not in result["features"] and list(result["baselines"]) == [
        "median",
        "elastic_net",
        "boosted_trees",
    ]
