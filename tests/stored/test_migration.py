"""Format-1 content that the fixtures lack, and the failure modes of the migration."""

import json
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

from leadtime import InputError
from leadtime.dataset.schema import Schema
from leadtime.features.encoding import Encoding
from leadtime.features.target_transform import TargetTransform
from leadtime.storage import migration
from leadtime.storage.artifacts import Artifact, ArtifactDirectory

FIXTURES = Path(__file__).parent / "format-1"


def read_fixture(name):
    return json.loads((FIXTURES / name).read_text("utf-8"))


def test_migrate_model_keeps_schema_values_that_differ_from_defaults():
    """Pydantic ignores an unknown key, so a missed rename would silently restore the field's default."""
    content = read_fixture("run/model.json")
    calendar = {"unit": "workdays", "weekmask": "1111000", "holidays": ["2026-12-25"]}
    content["rules"]["table"] |= {"job": "case no", "clock": calendar, "slow_seconds": 86400.0, "separator": ";"}
    schema = Schema.model_validate(migration.migrate_model(content)["schema"])
    assert (schema.case, schema.censoring_horizon_seconds, schema.delimiter) == ("case no", 86400, ";")
    assert schema.calendar.model_dump(mode="json", include=set(calendar)) == calendar


@pytest.mark.parametrize(
    ("part", "part_type"), [("schema", Schema), ("encoding", Encoding), ("target_transform", TargetTransform)]
)
def test_migrate_model_leaves_no_unknown_key(part, part_type):
    content = migration.migrate_model(read_fixture("run/model.json"))
    migrated = (content | content["ensemble"] | content["ensemble"]["members"][0])[part]
    assert part_type.model_validate(migrated, extra="forbid").model_dump(mode="json", exclude_unset=True) == migrated


def test_migrate_model_keeps_column_names_that_equal_format_1_keys():
    content = read_fixture("run/model.json")
    formats = dict.fromkeys(["job", "clock", "width"], next(iter(content["rules"]["table"]["rules"].values())))
    content["rules"]["table"]["rules"] = formats
    content["rules"]["experience"] = domain = {"levels": {"job": ["blank"]}, "ranges": {"width": [1, 5]}}
    content["rules"]["encoding"]["terms"] = [{"kind": "levels", "column": "width", "levels": ["centre", "number"]}]
    migrated = migration.migrate_model(content)
    assert (migrated["schema"]["formats"], migrated["domain"]) == (formats, domain | {"medians": {}})
    assert migrated["ensemble"]["members"][0]["encoding"]["terms"] == [
        {"kind": "one_hot", "column": "width", "levels": ["centre", "number"]}
    ]


@pytest.mark.parametrize(
    ("migrate", "name"),
    [
        (migration.migrate_model, "pareto/model.json"),
        (migration.migrate_preprocessing, "pareto/design.json"),
        (migration.migrate_result, "pareto/result.json"),
        (migration.migrate_job, "jobs/orders-0a1b2c/job.json"),
    ],
)
def test_migration_does_not_modify_its_argument(migrate, name):
    content = read_fixture(name)
    expected = deepcopy(content)
    assert migrate(content) != expected
    assert content == expected


@pytest.mark.parametrize(
    ("directory", "name", "key"),
    [
        ("pareto", Artifact.RUN, "settings"),
        ("pareto", Artifact.RESULT, "settings"),
        ("sweep", Artifact.SWEEP, "defaults"),
        ("jobs/orders-0a1b2c", Artifact.JOB, "spec"),
    ],
)
def test_format_1_settings_keep_released_behavior(directory, name, key):
    assert ArtifactDirectory(FIXTURES / directory).read_json(name)[key]["use_planned"] is False


def test_migrate_checkpoint_renames_threshold_field_and_cache_keys():
    history = np.array([([1, 2, 3], 0.5, 2)], [("parameters", float, (3,)), ("bar", float), ("status", np.int8)])
    migrated = migration.migrate_checkpoint({"history": history, "pool.shares": 1, "optimizer.own_best": 2})
    records = migrated.pop("history")
    assert records.dtype.names == ("parameters", "threshold", "status")
    assert [records[name].tolist() for name in records.dtype.names] == [[[1, 2, 3]], [0.5], [2]]
    assert migrated == {"objective.warm_starts": 1, "optimizer.own_best": 2}


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("own_best", "personal_best"),
        ("told_scores", "observed_scores"),
        ("team0_willing", "subpopulation0_accepts_move"),
        ("team12_own_score", "subpopulation12_personal_best_score"),
        ("team3_points", "subpopulation3_points"),
        # Keys of a user's own optimizer.
        ("team_size", "team_size"),
        ("my_own_best", "my_own_best"),
    ],
)
def test_migrate_optimizer_state_renames_keys_idempotently(key, expected):
    migrated = migration.migrate_optimizer_state({key: 1})
    assert migrated == {expected: 1}
    assert migration.migrate_optimizer_state(migrated) == migrated


@pytest.mark.parametrize(
    "changes", [{"encoding": None}, {"encoding": {}}, {"encoding": {"terms": [{"kind": "unknown"}]}}, {"scale": []}]
)
def test_malformed_format_1_json_is_reported_as_damaged(changes, tmp_path):
    (tmp_path / "design.json").write_text(json.dumps(read_fixture("pareto/design.json") | changes))
    with pytest.raises(InputError, match=r"design\.json .* is damaged"):
        ArtifactDirectory(tmp_path).read_json(Artifact.PREPROCESSING)


@pytest.mark.parametrize("arrays", [{"seconds": 1.0}, {"history": np.zeros(3)}])
def test_malformed_format_1_checkpoint_is_reported_as_damaged(arrays, tmp_path):
    np.savez(tmp_path / "checkpoint.npz", **arrays)
    with pytest.raises(InputError, match=r"checkpoint\.npz .* is damaged"):
        ArtifactDirectory(tmp_path).read_arrays(Artifact.CHECKPOINT)


def test_migrated_content_is_not_migrated_again_after_rewrite(tmp_path):
    directory = ArtifactDirectory(shutil.copytree(FIXTURES / "pareto", tmp_path / "run"))
    content, arrays = directory.read_json(Artifact.PREPROCESSING), directory.read_arrays(Artifact.CHECKPOINT)
    directory.write_json(Artifact.PREPROCESSING, content)
    directory.write_arrays(Artifact.CHECKPOINT, arrays)
    assert directory.read_json(Artifact.PREPROCESSING) == content
    reread = directory.read_arrays(Artifact.CHECKPOINT)
    assert {key: value.tobytes() for key, value in reread.items()} == {
        key: value.tobytes() for key, value in arrays.items()
    }
