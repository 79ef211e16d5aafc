// The chart of an order's cumulative distribution.

import { createSvgElement } from "./dom.js";
import { DATE_FORMATS, formatNumber, formatProbability, parseTimestamp } from "./format.js";

const HEIGHT = 240;
const MARGIN = { left: 46, right: 14, top: 22, bottom: 30 };
const MARKED_LEVELS = [0.5, 0.8, 0.9];
const MILLISECONDS_PER_DAY = 86_400_000;

/** Return about `count` round values from `min` to `max`, as multiples of `unit`. */
function computeTicks(min, max, count, unit) {
  const minStep = (max - min) / count / unit;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = unit * power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
  const first = Math.ceil(min / step);
  return Array.from({ length: Math.floor(max / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Draw `points` ({level, duration, finish}) in `width` pixels. `due` is an ISO date or a duration, if there is one. */
export function drawDistribution(points, due, width, unit, description) {
  // A span of under a week has too few dates for an axis.
  const spanDays = (parseTimestamp(points.at(-1).finish) - parseTimestamp(points[0].finish)) / MILLISECONDS_PER_DAY;
  const hasDates = spanDays >= 7;
  const values = points.map((point) => (hasDates ? parseTimestamp(point.finish) : point.duration));
  const padding = (values.at(-1) - values[0]) * 0.04 || 1;
  const [min, max] = [Math.max(values[0] - padding, hasDates ? -Infinity : 0), values.at(-1) + padding];
  const toX = (value) => MARGIN.left + ((value - min) / (max - min)) * (width - MARGIN.left - MARGIN.right);
  const toY = (level) => HEIGHT - MARGIN.bottom - level * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const createText = (x, y, anchor, text, className) =>
    createSvgElement("text", { x, y, "text-anchor": anchor, class: className }, text);
  const createLine = (x1, y1, x2, y2, className) => createSvgElement("line", { x1, y1, x2, y2, class: className });

  const svg = createSvgElement("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, class: "chart", role: "img", "aria-label": description });
  for (const level of [0, 0.25, 0.5, 0.75, 1]) {
    svg.append(createLine(toX(min), toY(level), toX(max), toY(level), "grid"));
    svg.append(createText(MARGIN.left - 6, toY(level) + 4, "end", formatProbability(level)));
  }
  for (const tick of computeTicks(min, max, Math.min(width / 90, 7), hasDates ? MILLISECONDS_PER_DAY : 1)) {
    const label = hasDates ? DATE_FORMATS[spanDays > 200 ? "date" : "day"].format(tick) : `${formatNumber(tick)} ${unit ?? ""}`;
    svg.append(createLine(toX(tick), toY(0), toX(tick), toY(0) + 5, "axis"));
    svg.append(createText(Math.min(toX(tick), width - 38), toY(0) + 20, "middle", label));
  }
  const path = points.map((point, index) => `${toX(values[index])},${toY(point.level)}`).join(" ");
  svg.append(createSvgElement("polygon", { points: `${toX(values[0])},${toY(0)} ${path} ${toX(values.at(-1))},${toY(0)}`, class: "area" }));
  svg.append(createSvgElement("polyline", { points: path, class: "curve" }));

  const dueValue = hasDates ? parseTimestamp(due) : typeof due === "number" ? due : NaN;
  if (dueValue >= min && dueValue <= max) {
    svg.append(createLine(toX(dueValue), toY(0), toX(dueValue), toY(1), "due"));
    svg.append(createText(toX(dueValue), toY(1) - 7, "middle", "Due", "due"));
  }
  points.forEach(({ level }, index) => {
    if (!MARKED_LEVELS.includes(level)) return;
    const [x, y] = [toX(values[index]), toY(level)];
    svg.append(createSvgElement("circle", { cx: x, cy: y, r: 4 }));
    svg.append(createText(Math.min(x + 6, width - 32), y + 15, "start", formatProbability(level), "marker"));
  });
  return svg;
}
