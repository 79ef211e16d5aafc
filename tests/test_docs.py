"""Runs the manual's commands and examples, page by page, on small tables and with small searches."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime import cli
from leadtime.config.settings import Settings
from leadtime.optimizers import OPTIMIZERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These examples need a cluster, or take hours.
SKIPPED_PAGES = ("cluster.md", "performance.md")
SMALL_SEARCH = {
    "population": 4,
    "iterations": 1,
    "folds": 2,
    "compare_with": "median",
    "backend": "local",
    "workers": 1,
}
ROW_COUNT = 120


def find_code_blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_orders():
    rng, count = np.random.default_rng(0), 2 * ROW_COUNT
    ordered = pd.date_range("2024-01-01", periods=count, freq="3D")
    quantity, material = rng.integers(5, 500, count), rng.choice(["steel", "alloy"], count)
    days = np.sqrt(quantity) * np.where(material == "steel", 1.5, 1) * rng.lognormal(0, 0.1, count)
    orders = pd.DataFrame(
        {
            "Order no": [f"A-{number}" for number in range(count)],
            "Order date": ordered,
            "Customer": rng.choice(["C02", "C07"], count),
            "Material": material,
            "Quantity": quantity,
            "Promised": ordered + pd.Timedelta(days=21),
            "Delivered": ordered + pd.to_timedelta(days.round(), "D"),
        }
    )
    orders.head(ROW_COUNT).to_excel("orders.xlsx", index=False)
    orders.to_excel("latest-orders.xlsx", index=False)
    orders.tail(ROW_COUNT).to_excel("finished-since.xlsx", index=False)
    orders.tail(5).drop(columns="Delivered").to_excel("new-orders.xlsx", index=False)


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_orders()
    for table in shutil.copytree(ROOT / "configs", tmp_path / "configs").glob("data/*.csv"):
        pd.read_csv(table, nrows=ROW_COUNT).to_csv(table, index=False)
    flights, from_layers = leadtime.demo_table().head(ROW_COUNT), Settings.from_layers
    monkeypatch.setattr(leadtime, "demo_table", flights.copy)
    monkeypatch.setattr(
        Settings,
        "from_layers",
        lambda *layers, **overrides: from_layers(from_layers(*layers, **overrides).model_dump(), SMALL_SEARCH),
    )
    with patch.dict(OPTIMIZERS):
        yield


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in SKIPPED_PAGES and find_code_blocks(page)],
    ids=lambda page: page.name,
)
@pytest.mark.usefixtures("example_directory")
@pytest.mark.slow
def test_examples_run(page):
    namespace = {}
    for language, text in find_code_blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "toml":
            if file := re.match(r"# (\S+\.toml)\n", text):
                Path(file[1]).write_text(text, "utf-8")
            else:
                Settings.from_layers(tomllib.loads(text))
        else:
            lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines())
            for arguments in (line[1:] for line in lines if line[:1] == ["leadtime"]):
                cli.leadtime.main(arguments, standalone_mode=False)
                assert "--out" not in arguments or Path(arguments[arguments.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_api_page_lists_every_setting_without_flag():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [
        name for name, field in Settings.model_fields.items() if not field.description and f"`{name}`" not in page
    ] == []
