"""XY and bar charts as SVG, drawn by Leather: Matplotlib would add about 1 CPU second to every run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement, tostring

import leather
import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from leadtime.report.formatting import format_number
from leadtime.report.page import Figure
from leadtime.report.scale import NumericScale

# Mostly Okabe and Ito's palette, which color-blind readers can distinguish.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c6d31", "#444444")
BLUE, ORANGE, GRAY, BLACK = *PALETTE[:2], "#98a2ad", "#1c2733"
MAX_POINTS = 800
MAX_BARS = 15
WIDTH, _XY_HEIGHT, _BAR_HEIGHT = 440, 320, 24
_LINE_WIDTH, _MAX_BAND_POINTS = 1.7, 100
_MAX_BAR_LABEL_LENGTH, _MAX_X_LABEL_LENGTH, _MAX_Y_LABEL_LENGTH = 24, 52, 34


@dataclass(frozen=True)
class Series:
    label: str  # shown in the legend, if the chart has several series
    x: ArrayLike
    y: ArrayLike
    mark: Literal["line", "dashes", "dots", "ring"] = "line"
    color: str | None = None  # None takes the palette's color at the series' index
    band: tuple[ArrayLike, ArrayLike] | None = None  # a lower and an upper value for each of `x`

    def downsample(self) -> np.ndarray:
        """Return at most `MAX_POINTS` evenly spaced finite points, with the first and the last, as (2, n).

        With a band, its lower and upper values are two more rows.
        """
        points = np.array([self.x, self.y, *(self.band or ())], float)
        points = points[:, np.isfinite(points).all(axis=0)]
        point_count = points.shape[1]
        return points[:, np.linspace(0, point_count - 1, min(point_count, MAX_POINTS)).round().astype(int)]


def draw_xy_chart(
    name: str,
    title: str,
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
    log_y: bool = False,
    integer_x: bool = False,
    format_x: Callable[[float], str] | None = None,
) -> Figure:
    """Draw `series` on shared axes. The flags are passed to `NumericScale.from_values`; `format_x` labels ticks."""
    points_by_series = [each.downsample() for each in series]
    x_values = np.concatenate([points[0] for points in points_by_series])
    y_values = np.concatenate([points[1:].ravel() for points in points_by_series])
    if not len(x_values):
        return _make_empty_figure(name, title)
    chart = leather.Chart()
    chart.set_x_scale(NumericScale.from_values(x_values, log_x, integer_x))
    chart.set_y_scale(NumericScale.from_values(y_values, log_y))
    tick_formatter = None if format_x is None else lambda value, *_: format_x(value)
    chart.add_x_axis(name=truncate_label(x_label, _MAX_X_LABEL_LENGTH), tick_formatter=tick_formatter)
    chart.add_y_axis(name=truncate_label(y_label, _MAX_Y_LABEL_LENGTH))
    for each, points, default_color in zip(series, points_by_series, cycle(PALETTE)):
        if point_count := points.shape[1]:
            color = each.color or default_color
            has_band = each.band is not None and point_count > 1
            shape = _BandedLine(color, points) if has_band else _make_shape(each.mark, color, point_count)
            chart.add_series(leather.Series(points[:2].T.tolist(), name=each.label), shape)
    return Figure(name, title, WIDTH, _XY_HEIGHT, _render_chart(chart, _XY_HEIGHT))


def draw_bar_chart(
    name: str, title: str, values: Mapping[str, float], caption: str, gray_labels: Collection[str] = ()
) -> Figure:
    """Draw a horizontal bar for each of the first `MAX_BARS` finite `values`. A negative value has length zero."""
    bars = [(label, float(value)) for label, value in values.items() if np.isfinite(value)]
    if not bars:
        return _make_empty_figure(name, title)
    if len(bars) > MAX_BARS:
        bars, caption = bars[:MAX_BARS], f"{caption} ({MAX_BARS} of {len(bars):,})"
    max_value = max((value for _, value in bars if value > 0), default=1)
    chart = leather.Chart()
    chart.set_x_scale(NumericScale(0, 1.25 * max_value))  # with space for the longest bar's value
    chart.set_y_scale(leather.Ordinal([label for label, _ in reversed(bars)]))
    chart.add_x_axis(ticks=[0], tick_formatter=lambda *_: "")
    chart.add_y_axis(tick_formatter=lambda label, *_: truncate_label(label, _MAX_BAR_LABEL_LENGTH))
    lengths = leather.Series([(max(value, 0), label) for label, value in bars])
    chart.add_series(lengths, _LabeledBars(dict(bars), gray_labels))
    height = len(bars) * _BAR_HEIGHT + 68
    return Figure(name, title, WIDTH, height, _render_chart(chart, height), caption)


class _StyledDots(leather.Dots):
    """Dots with additional SVG attributes, which also apply to the legend's marker."""

    def __init__(self, color: str, radius: float, attributes: dict[str, str]) -> None:
        super().__init__(color, radius)
        self._attributes = attributes

    def to_svg(self, *arguments: Any) -> Element:
        group: Element = super().to_svg(*arguments)
        group.attrib |= self._attributes
        return group

    def legend_to_svg(self, *arguments: Any) -> list[tuple[Element, float]]:
        ((group, width),) = super().legend_to_svg(*arguments)
        group.find("rect").attrib |= self._attributes | {"rx": "50%"}
        return [(group, width)]


class _BandedLine(leather.Line):
    """A line over a translucent band. `points` is the result of `Series.downsample`."""

    def __init__(self, color: str, points: np.ndarray) -> None:
        super().__init__(color, _LINE_WIDTH)
        # Geometric spacing, since a convergence curve changes most at its start.
        indices = np.unique(np.geomspace(1, points.shape[1], _MAX_BAND_POINTS).round().astype(int)) - 1
        x, _, lower, upper = points[:, indices]
        self._color, self._outline = color, [*zip(x, lower, strict=True), *zip(x[::-1], upper[::-1], strict=True)]

    def to_svg(self, width: float, height: float, x_scale: Any, y_scale: Any, *arguments: Any) -> Element:
        group: Element = super().to_svg(width, height, x_scale, y_scale, *arguments)
        outline = " ".join(f"{x_scale.project(x, 0, width)},{y_scale.project(y, height, 0)}" for x, y in self._outline)
        group.insert(0, Element("polygon", {"points": outline, "fill": self._color, "fill-opacity": "0.12"}))
        return group


class _LabeledBars(leather.Bars):
    """Bars with their value at the end, and their untruncated label as a tooltip."""

    def __init__(self, values: Mapping[str, float], gray_labels: Collection[str]) -> None:
        super().__init__(lambda datum: GRAY if datum.y in gray_labels else BLUE)
        self._values = values

    def to_svg(self, *arguments: Any) -> Element:
        group: Element = super().to_svg(*arguments)
        for bar, (label, value) in zip(list(group), self._values.items(), strict=True):
            SubElement(bar, "title").text = label
            text = SubElement(group, "text", x=bar.attrib["width"], y=bar.attrib["y"], dx="5", dy="15")
            text.text = format_number(value)
        return group


def _make_shape(mark: str, color: str, point_count: int) -> leather.Shape:
    if mark == "dots":
        opacity = "0.5" if point_count > 100 else "0.85"
        return _StyledDots(color, 2.4 if point_count > 50 else 3.4, {"fill-opacity": opacity})
    if mark == "ring":
        return _StyledDots(color, 6, {"fill-opacity": "0", "stroke": color, "stroke-width": "2"})
    return leather.Line(color, 1, "4 3") if mark == "dashes" else leather.Line(color, _LINE_WIDTH)


def _make_empty_figure(name: str, title: str) -> Figure:
    return Figure(name, title, WIDTH, 60, Markup(), "no defined values")


def _render_chart(chart: leather.Chart, height: int) -> Markup:
    """Return the chart as an SVG group that inherits the style of `figure.svg`.

    The elements are restyled here because `leather.theme` is global to the process.
    """
    _background, content = chart.to_svg_group(WIDTH + 20, height)
    legend, _body = content
    # Replaces Leather's margins by space for the title.
    content.set("transform", "translate(8 42)")
    # Leather indents the legend after wrapping it, which would clip the last entry of a row.
    legend.attrib.pop("transform", None)
    for text in content.iter("text"):
        for attribute in ("font-family", "font-size", "fill"):
            text.attrib.pop(attribute, None)
    return Markup(tostring(content, encoding="unicode"))


def truncate_label(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
