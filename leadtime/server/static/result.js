// One order's prediction, distribution, effects and similar orders.

import { drawDistribution } from "./chart.js";
import { createElement, createTable } from "./dom.js";
import { formatDate, formatDuration, formatProbability } from "./format.js";

const MIN_SHOWN_EFFECT = 0.005;

export function createRiskBadge(probability) {
  if (probability == null) return "";
  const className = probability >= 0.5 ? "high" : probability >= 0.2 ? "medium" : "low";
  return createElement("span", { class: `risk ${className}` }, formatProbability(probability));
}

function createHeadlines(prediction, model) {
  const createHeadline = (label, value, detail) =>
    createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, createElement("strong", {}, value), detail));
  const createQuantile = (label, finish, duration) =>
    finish
      ? createHeadline(label, formatDate(finish, model), formatDuration(duration, model))
      : createHeadline(label, formatDuration(duration, model));
  return createElement(
    "dl",
    { class: "headlines" },
    createQuantile(prediction.finish ? "Expected finish" : "Expected time", prediction.finish, prediction.prediction),
    createQuantile("80 % sure", prediction.finish_p80, prediction.p80),
    createQuantile("90 % sure", prediction.finish_p90, prediction.p90),
    prediction.late_probability != null && createHeadline("Chance of being late", createRiskBadge(prediction.late_probability)),
  );
}

function createEffects({ effects, typical, prediction }, model) {
  const shown = effects.filter(({ factor }) => Math.abs(factor - 1) >= MIN_SHOWN_EFFECT);
  const maxLogFactor = Math.max(...shown.map(({ factor }) => Math.abs(Math.log(factor || 1))), 0.2);
  const renderValue = ({ value, typical_value }) =>
    createElement("span", {}, value, value && createElement("small", {}, `typical: ${typical_value}`));
  const renderFactor = ({ factor }) => {
    const bar = createElement("span", { class: factor > 1 ? "longer" : "shorter" });
    bar.style.width = `${Math.min(Math.abs(Math.log(factor)) / maxLogFactor, 1) * 50}%`;
    const text = `${factor > 1 ? "+" : "−"}${Math.round(Math.abs(factor - 1) * 100).toLocaleString("en")} %`;
    return createElement("span", {}, text, createElement("span", { class: "bar" }, bar));
  };
  const columns = [
    { title: "Column", render: (effect) => effect.column },
    { title: "This order", render: renderValue },
    { title: "Effect", render: renderFactor, className: "effect" },
  ];
  const conclusion = shown.length
    ? `These effects multiply that to ${formatDuration(prediction.prediction, model)}.`
    : "This order is no different.";
  return [
    createElement("h3", {}, "Why"),
    createElement("p", {}, `A typical order takes ${formatDuration(typical, model)}. ${conclusion}`),
    shown.length && createTable(columns, shown, "effects"),
  ];
}

function createSimilarOrders(orders, model) {
  if (!orders.length) return [];
  const columns = [
    { title: "Order", render: (past) => past.order },
    model.start && { title: "Started", render: (past) => formatDate(past.start, model) },
    { title: "Took", render: (past) => formatDuration(past.duration, model), className: "numeric" },
  ];
  return [createElement("h3", {}, "Similar past orders"), createTable(columns.filter(Boolean), orders, "similar")];
}

/** Append a response of /explain to the visible `container`. `due` is the order's due date or allowed duration. */
export function appendExplanation(container, explanation, model, due) {
  const { prediction } = explanation;
  const age = `As of ${formatDate(explanation.as_of, model)}, it has run for ${formatDuration(prediction.elapsed, model)}.`;
  const description = `Even odds within ${formatDuration(prediction.prediction, model)}, and 90 % within ${formatDuration(prediction.p90, model)}.`;
  const body = container.appendChild(createElement("div"));
  const children = [
    createHeadlines(prediction, model),
    prediction.elapsed != null && createElement("p", {}, age),
    prediction.note && createElement("p", { class: "notice" }, `Note: ${prediction.note}.`),
    createElement("h3", {}, "Chance of being finished"),
    drawDistribution(explanation.distribution, due, body.clientWidth || 480, model.unit, description),
    ...createEffects(explanation, model),
    ...createSimilarOrders(explanation.similar_orders, model),
  ];
  body.append(...children.filter(Boolean));
}
