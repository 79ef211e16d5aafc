from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadtime.evaluation.comparison import compare_optimizers
from leadtime.report.charts import MAX_POINTS, Series, draw_bar_chart, draw_xy_chart
from leadtime.report.rank_diagram import draw_critical_difference
from leadtime.report.scale import NumericScale


def find_elements(figure, tag):
    return ElementTree.fromstring(figure.to_svg()).findall(f".//{{*}}{tag}")


@given(st.lists(st.floats(-1e15, 1e15).map(lambda value: round(value, 12)), min_size=1), st.booleans())
def test_scale_contains_its_values_and_has_distinct_ticks(values, prefer_log):
    scale = NumericScale.from_values(np.array(values), prefer_log)
    labels = [scale.format_tick(tick) for tick in scale.ticks()]
    assert all(0 <= scale.project(value, 0, 100) <= 100 for value in values)
    assert 2 <= len(set(labels)) == len(labels) <= 9


def test_log_scale_spaces_powers_evenly():
    scale = NumericScale.from_values(np.array([0.01, 100]), prefer_log=True)
    assert [scale.format_tick(tick) for tick in scale.ticks()] == ["0.01", "0.1", "1", "10", "100"]
    assert [scale.project(tick, 0, 108) for tick in scale.ticks()] == [4, 29, 54, 79, 104]


def test_xy_chart_orients_axes_and_omits_nonfinite_values():
    series = Series("", [1, 2, 3, 4], [5, np.nan, np.inf, 9], "dots")
    low, high = find_elements(draw_xy_chart("", "", [series], "x", "y"), "circle")
    assert float(low.get("cx")) < float(high.get("cx")) and float(low.get("cy")) > float(high.get("cy"))


def test_downsampling_keeps_first_and_last_point():
    x, _ = Series("", np.arange(10**5), np.arange(10**5)).downsample()
    assert (len(x), x[0], x[-1]) == (MAX_POINTS, 0, 10**5 - 1)


def test_bars_are_proportional_labeled_and_never_negative():
    figure = draw_bar_chart("", "", {"a": 4, "b": 1, "c": -2, "d": np.nan}, "")
    _background, *bars = find_elements(figure, "rect")
    a, b, c = (float(bar.get("width")) for bar in bars)
    assert a == pytest.approx(4 * b, abs=0.3) and c == 0
    assert float(bars[0].get("y")) < float(bars[1].get("y"))
    assert {"4", "1", "-2"} <= {text.text for text in find_elements(figure, "text")}


def test_chart_without_finite_values_has_placeholder():
    xy_chart = draw_xy_chart("", "", [Series("", [1], [np.nan])], "x", "y")
    for figure in (xy_chart, draw_bar_chart("", "", {"a": np.nan}, "")):
        assert "no defined values" in figure.to_svg()


def test_band_encloses_line():
    series = Series("", [0, 1, 2], [5, 4, 3], band=([4, 3, 0], [9, 5, 4]))
    figure = draw_xy_chart("", "", [series], "x", "y")
    (band,), (line,) = find_elements(figure, "polygon"), find_elements(figure, "path")
    y = np.array([point.split(",")[1] for point in band.get("points").split()], float)
    line_y = np.array(line.get("d").split()[2::3], float)
    assert (y[:3] > line_y).all() and (line_y > y[:2:-1]).all() and y.min() >= 0


def test_critical_difference_diagram_joins_only_undistinguished_optimizers():
    summary = pd.DataFrame(
        {"table": "", "optimizer": name, "seed": seed, "status": "done", "cv_score": 10 + seed + offset}
        for seed in range(10)
        for name, offset in {"<a>": 0, "b": (-1) ** seed / 10, "c": 5}.items()
    )
    figure = draw_critical_difference(compare_optimizers(summary))
    titles = {title.text for title in find_elements(figure, "title")} - {figure.title}
    assert titles == {"<a>: 1.50", "b: 1.50", "c: 3.00", "<a>, b"}
