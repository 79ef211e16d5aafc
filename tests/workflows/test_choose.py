import pytest
from pandas.testing import assert_frame_equal

import leadtime


@pytest.fixture(scope="module")
def pareto_run(orders_csv, fast_settings):
    settings = fast_settings | {"population": 12, "iterations": 8, "learn_weights": False}
    return leadtime.tune(orders_csv, target="hours", fitness="mape,rmse", **settings)


@pytest.mark.slow
@pytest.mark.parametrize("is_saved", [False, True])
def test_choose_accepts_run_tuned_without_out(pareto_run, is_saved, tmp_path):
    if is_saved:
        pareto_run.save(tmp_path / "saved")
    point, events = next(point for point in pareto_run.record.front if not point.chosen), []
    source = tmp_path / "saved" if is_saved else pareto_run
    chosen = leadtime.choose(source, point.point, out=tmp_path / "chosen", progress=events.append)
    assert (chosen.record.best.C, chosen.record.cv.score) == (point.C, point.mape)
    assert_frame_equal(chosen.history, pareto_run.history)
    assert "searching" not in {event.stage for event in events}


@pytest.mark.slow
def test_choose_names_remedy_without_checkpoint(pareto_run, tmp_path):
    pareto_run.save(tmp_path / "saved")
    (tmp_path / "saved/checkpoint.npz").unlink()
    with pytest.raises(leadtime.InputError, match="`point=1`"):
        leadtime.choose(tmp_path / "saved", 1, out=tmp_path / "chosen")
    assert not (tmp_path / "chosen").exists()
