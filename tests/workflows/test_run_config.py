import json
import shutil

import pytest
from pandas.testing import assert_frame_equal

import leadtime
from leadtime.config.settings import Settings
from leadtime.storage import migration


@pytest.mark.slow
def test_tune_and_inspect_read_path_relative_to_config(orders_csv, fast_settings, run_command, tmp_path):
    shutil.copy(orders_csv, tmp_path / "past.csv")
    settings = {"path": "past.csv", "target": "hours", **fast_settings}
    (config := tmp_path / "run.toml").write_text("\n".join(f"{key} = {json.dumps(settings[key])}" for key in settings))
    process = run_command("tune", "--config", config, "--out", tmp_path / "run")
    assert process.returncode == 0, process.stderr
    assert leadtime.load(tmp_path / "run").record.table.name == "past.csv"
    assert leadtime.inspect(config=config).rows.read == 300


def test_table_argument_overrides_path(orders):
    assert leadtime.inspect(orders.head(200), config={"path": "absent.csv", "target": "hours"}).rows.read == 200


@pytest.mark.parametrize(("config", "message"), [({}, "Name a table"), ({"tables": []}, "leadtime sweep")])
def test_config_without_single_table_is_rejected(config, message):
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.tune(config=config)


def test_optimizer_seed_changes_search_but_not_split(orders, fast_settings):
    default, same, other = (
        leadtime.tune(orders, target="hours", seed=3, optimizer_seed=seed, learn_weights=False, **fast_settings)
        for seed in (None, 3, 0)
    )
    assert_frame_equal(default.history, same.history)
    assert_frame_equal(default.rows[["role", "fold"]], other.rows[["role", "fold"]])
    assert set(default.history["C"][:6]).isdisjoint(other.history["C"][:6])


def test_optimizer_options_merge_with_recipe_and_earlier_layers():
    config = {"recipe": "sewing", "optimizer-options": {"pso": {"c1": 1, "inertia": 0.7}, "ga": {"blend": 0}}}
    settings = Settings.from_layers(config, optimizer_options={"pso": {"inertia": 0.5}})
    assert settings.optimizer_options == {"pso": {"c1": 1, "c2": 1.5, "inertia": 0.5}, "ga": {"blend": 0}}


def test_format_1_run_keeps_options_that_replaced_recipe():
    stored = {"recipe": "sewing", "optimizer": "pso", "optimizer_options": {"pso": {"c1": 1}}}
    settings = Settings.from_layers(migration.migrate_run({"settings": stored})["settings"])
    assert settings.optimizer_options == {"pso": {"c1": 1, "c2": 2}}
