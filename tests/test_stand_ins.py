import runpy
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
TABLES = {
    "synthetic_assembly.csv": ((4779, 11), "lead_time"),
    "synthetic_pre_outfitting.csv": ((4198, 11), "lead_time"),
    "synthetic_sewing.csv": ((105, 8), "standard_time"),
}


def test_script_reproduces_committed_tables(tmp_path):
    runpy.run_path(str(ROOT / "scripts" / "make_stand_ins.py"))["main"](tmp_path)
    for name, (shape, target) in TABLES.items():
        assert (tmp_path / name).read_text() == (ROOT / "configs" / "data" / name).read_text()
        table = pd.read_csv(tmp_path / name)
        assert table.shape == shape
        assert (table[target] > 0).all()
