"""A user's optimizer, named as MODULE:NAME or registered in `OPTIMIZERS`."""

import sys
from contextlib import chdir
from unittest.mock import patch

import pytest
from pandas.testing import assert_frame_equal

import leadtime
from leadtime.backends.ray.embedded import start_embedded_ray
from leadtime.jobs import rpc
from leadtime.jobs.client import JobClient
from leadtime.jobs.runner import run_job
from leadtime.jobs.spec import build_spec, pack_code
from leadtime.optimizers import OPTIMIZERS, create
from leadtime.resources import MIB
from leadtime.storage.directory import Directory
from leadtime.workflows.report import write_report

SOURCE = """
from cloud_constants import RADIUS
from leadtime.optimizers import Optimizer, Option

class Cloud(Optimizer):
    OPTIONS = {"radius": Option(RADIUS, high=1)}

    def move(self, rng):
        return rng.normal(self.best, self.options["radius"], self.points.shape)

class Flat(Optimizer):
    def move(self, rng):
        return self.best

class Undefined(Optimizer):
    def move(self, rng):
        return self.points * float("nan")
"""
MODULES = {"my_cloud": SOURCE, "cloud_constants": "RADIUS = 0.2", "broken_cloud": "1 / 0"}


def unload_modules():
    for name in MODULES:
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def code_directory(tmp_path, monkeypatch):
    """The working directory, which holds `MODULES` and is not on the import path."""
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield tmp_path
    unload_modules()


@pytest.fixture
def settings(orders_csv, fast_settings):
    return {"path": str(orders_csv), "target": "hours", "learn_weights": False, **fast_settings}


def test_reference_and_registration_give_same_search(settings, monkeypatch):
    named = leadtime.tune(
        config=settings, optimizer="my_cloud:Cloud", optimizer_options={"my_cloud:Cloud": {"radius": 0}}
    )
    monkeypatch.setitem(OPTIMIZERS, "cloud", sys.modules["my_cloud"].Cloud)
    registered = leadtime.tune(config=settings, optimizer="cloud", optimizer_options={"cloud": {"radius": 0}})
    assert_frame_equal(named.history, registered.history)
    assert named.history.query("generation > 0")["C"].nunique() == 1
    with pytest.raises(leadtime.InputError, match="cluster cannot import 'cloud'"):
        pack_code(build_spec(settings, None, {"optimizer": "cloud"}))


@pytest.mark.slow
def test_loading_and_reporting_import_no_user_code(settings, orders):
    table = {"path": settings.pop("path")}
    leadtime.sweep({"tables": [table], "optimizers": ["my_cloud:Cloud"], **settings}, out="study")
    unload_modules()
    run_path = "study/orders-my_cloud_cloud-0"
    assert len(leadtime.load(run_path).predict(orders)) == len(leadtime.Model.load(run_path).predict(orders))
    assert leadtime.resume("study").summary["optimizer"].tolist() == ["my_cloud:Cloud"]
    write_report("study")
    write_report(run_path)
    assert "my_cloud" not in sys.modules


@pytest.mark.slow
def test_job_runs_uploaded_optimizer_in_ray_actor(settings, code_directory, monkeypatch):
    def call_procedure(procedure, job_id, extra_files, optional_packages):
        Directory("upload").write_files(extra_files)
        with chdir("upload"):
            getattr(rpc, procedure)(job_id)

    local = leadtime.tune(config=settings, optimizer="my_cloud:Cloud")
    monkeypatch.setenv("LEADTIME_JOBS", str(code_directory / "jobs"))
    with patch("leadtime.jobs.gateway.Gateway") as gateway_class:
        gateway_class.return_value.call_procedure = call_procedure
        job_id = JobClient("unused").submit(settings, optimizer="my_cloud:Cloud")
    # From here on, only the job's copy of the code exists.
    unload_modules()
    for name in MODULES:
        (code_directory / f"{name}.py").unlink()
    with start_embedded_ray(1, 100 * MIB, 1000 * MIB):
        on_ray = run_job(job_id, lambda progress: None)
    assert on_ray.record.ran_on.backend == "ray"
    assert_frame_equal(on_ray.history, local.history, check_exact=True)


def test_job_uploads_module_with_its_local_imports(settings):
    files = pack_code(build_spec(settings, None, {"optimizer": "my_cloud:Cloud"}))
    assert files == {f"code/{name}.py": MODULES[name].encode() for name in ("my_cloud", "cloud_constants")}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent_cloud:Cloud", "No module named 'absent_cloud'.*PYTHONPATH"),
        ("my_cloud:Clod", "no attribute 'Clod'"),
        ("my_cloud:RADIUS", "must be a subclass"),
        ("my_cloud.py:Cloud", "must be MODULE:NAME"),
        ("broken_cloud:Cloud", "ZeroDivisionError"),
        ("cloud", "no optimizer 'cloud'.*MODULE:NAME"),
    ],
)
def test_invalid_optimizer_is_rejected_before_any_write(name, message, settings, code_directory):
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.tune(config=settings, optimizer=name, out="run")
    assert not (code_directory / "run").exists()


@pytest.mark.parametrize(("name", "message"), [("Flat", r"returned shape \(2,\)"), ("Undefined", "with 6 NaN")])
def test_invalid_candidates_are_reported(name, message):
    optimizer = create(f"my_cloud:{name}", [0, 0], [1, 1], population=3, iterations=1, seed=0)
    optimizer.tell(optimizer.ask().points[:, 0])
    with pytest.raises(leadtime.LeadtimeError, match=message):
        optimizer.ask()
