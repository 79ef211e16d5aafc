import pytest

import leadtime

SCRIPT = "<script>document.title='ran'</script>"
# Headers that HTML, SVG or a spreadsheet would interpret unless they are escaped.
MARKUP_HEADERS = {"length": SCRIPT, "width": "=1+1", "material": "$x$ & \x07" + "w" * 150, "hours": "<img src=x>"}
FAST_SETTINGS = {"population": 4, "iterations": 2, "folds": 3, "backend": "local", "workers": 1}


@pytest.fixture(scope="session")
def markup_headers_csv(orders, tmp_path_factory):
    path = tmp_path_factory.mktemp("markup") / "orders.csv"
    orders.rename(columns=MARKUP_HEADERS).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def run_directory(markup_headers_csv, tmp_path_factory):
    """A run with every optional section: feature selection, baselines and a Pareto front."""
    directory = tmp_path_factory.mktemp("run")
    settings = {"select": "forest", "fitness": "mape,rmse", "compare_with": "median", "keep_features": 3}
    leadtime.tune(
        markup_headers_csv, target="<img src=x>", out=directory, recipe="shipyard", **settings, **FAST_SETTINGS
    )
    return directory


@pytest.fixture(scope="session")
def sweep_directory(markup_headers_csv, orders_csv, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    tables = [
        {"name": SCRIPT, "path": markup_headers_csv, "target": "<img src=x>"},
        {"name": "synthetic orders", "path": orders_csv, "target": "hours"},
    ]
    config = {"tables": tables, "optimizers": ["pso", "random"], "seeds": [0, 1]}
    leadtime.sweep(config, out=directory, recipe="sewing", exact=True, compare_with="untuned_svr", **FAST_SETTINGS)
    return directory
