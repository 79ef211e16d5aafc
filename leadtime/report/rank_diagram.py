"""The critical-difference diagram of Demšar (2006), with groups from pairwise tests as in Benavoli et al. (2016)."""

from math import ceil
from xml.etree.ElementTree import Element, SubElement, tostring

from markupsafe import Markup

from leadtime.evaluation.comparison import Comparison
from leadtime.report.charts import BLACK, BLUE, GRAY, WIDTH, truncate_label
from leadtime.report.page import Figure

_MARGIN, _RULER_Y, _AXIS_Y, _GROUP_HEIGHT, _LABEL_HEIGHT = 126, 54, 84, 8, 22
_MAX_LABEL_LENGTH, _MAX_TICKS = 16, 10


def draw_critical_difference(comparison: Comparison) -> Figure:
    """Draw the mean ranks on an axis, and a bar for each group. `comparison` needs two optimizers and a block."""
    ranks = dict(zip(comparison.ranks["optimizer"], comparison.ranks["mean_rank"], strict=True))
    count, groups, chart = len(ranks), comparison.find_groups(), Element("g")

    def project(rank: float) -> float:
        return round(_MARGIN + (rank - 1) / (count - 1) * (WIDTH - 2 * _MARGIN), 1)

    def add_path(path: str, color: str, width: float = 1) -> Element:
        return SubElement(chart, "path", {"d": path, "stroke": color, "stroke-width": str(width), "fill": "none"})

    def add_text(text: str, x: float, y: float, anchor: str) -> Element:
        element = SubElement(chart, "text", {"x": str(x), "y": str(y), "text-anchor": anchor})
        element.text = text
        return element

    difference = comparison.critical_difference
    add_text(f"Nemenyi's critical difference: {difference:.2f}", _MARGIN, _RULER_Y - 8, "start")
    if difference <= count - 1:  # a longer ruler would leave the axis
        add_path(f"M{_MARGIN} {_RULER_Y - 3}v6m0 -3H{project(1 + difference)}m0 -3v6", BLACK)
    add_path(f"M{project(1)} {_AXIS_Y}H{project(count)}", BLACK)
    for tick in range(1, count + 1, ceil(count / _MAX_TICKS)):
        add_path(f"M{project(tick)} {_AXIS_Y}v-5", BLACK)
        add_text(str(tick), project(tick), _AXIS_Y - 9, "middle")

    labels_y, left_count = _AXIS_Y + _GROUP_HEIGHT * len(groups) + _LABEL_HEIGHT, ceil(count / 2)
    for index, (name, rank) in enumerate(ranks.items()):
        is_left = index < left_count
        y = labels_y + _LABEL_HEIGHT * (index if is_left else count - 1 - index)
        x, offset = (_MARGIN - 12, -4) if is_left else (WIDTH - _MARGIN + 12, 4)
        add_path(f"M{project(rank)} {_AXIS_Y}V{y}H{x}", GRAY)
        label = add_text(truncate_label(name, _MAX_LABEL_LENGTH), x + offset, y + 4, "end" if is_left else "start")
        SubElement(label, "title").text = f"{name}: {rank:.2f}"
    for number, group in enumerate(groups, 1):
        y = _AXIS_Y + _GROUP_HEIGHT * number
        bar = add_path(f"M{project(ranks[group[0]]) - 3:.1f} {y}H{project(ranks[group[-1]]) + 3:.1f}", BLUE, 4)
        SubElement(bar, "title").text = ", ".join(group)
    return Figure(
        "critical-difference",
        "Critical-difference diagram",
        WIDTH,
        labels_y + _LABEL_HEIGHT * left_count + 16,
        Markup(tostring(chart, encoding="unicode")),
        "mean rank; within a bar, no Wilcoxon test finds a difference",
    )
