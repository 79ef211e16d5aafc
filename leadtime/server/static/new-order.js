// The form for one order, built from the model's columns.

import { fetchExplanation, runTask } from "./api.js";
import { createElement, getElement, setOptions } from "./dom.js";
import { appendExplanation } from "./result.js";

// A column with more levels gets a text field with suggestions.
const MAX_SELECT_LEVELS = 500;

function formatLocalNow(inputType) {
  const now = new Date();
  return new Date(now - now.getTimezoneOffset() * 60_000).toISOString().slice(0, inputType === "date" ? 10 : 16);
}

/** Return the control, followed by its list of suggestions if it has one. */
function createControl(column, id, model) {
  if (column.kind === "date") {
    const type = model.counts_days || column.name !== model.start ? "date" : "datetime-local";
    return [createElement("input", { id, type, value: column.name === model.start ? formatLocalNow(type) : null })];
  }
  const value = column.name === model.planned ? null : column.typical;
  if (column.kind === "number") return [createElement("input", { id, type: "number", step: "any", value })];
  if (column.levels.length <= MAX_SELECT_LEVELS) {
    const select = createElement("select", { id });
    setOptions(select, "(blank or other)", column.levels, value);
    return [select];
  }
  const suggestions = createElement("datalist", { id: `${id}-levels` }, ...column.levels.map((level) => new Option(level)));
  return [createElement("input", { id, list: suggestions.id, value, autocomplete: "off" }), suggestions];
}

function createField(column, index, model) {
  const id = `column-${index}`;
  const [control, suggestions] = createControl(column, id, model);
  const range = column.range?.map((bound) => bound.toLocaleString("en", { maximumSignificantDigits: 7 })).join(" to ");
  const hint = column.hint ?? (range && `Seen: ${range} ${column.unit ?? ""}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const label = createElement("label", { for: id }, column.name);
  const hintElement = hint && createElement("small", { id: `${id}-hint` }, hint);
  getElement("order-fields").append(createElement("div", { class: "field" }, label, control, suggestions, hintElement));
  return control;
}

function readControl(control) {
  if (control.value === "") return null;
  return control.type === "number" ? control.valueAsNumber : control.value.replace(/^(\d{4}-\d\d-\d\d)T(?=\d\d:\d\d$)/, "$1 ");
}

/** Return the model's columns, and the name of the due column: the planned one, or one that is added here. */
function listColumns(model) {
  if (!model.has_distribution) return [model.columns, null];
  let name = model.planned ?? (model.start ? "Due date" : "Allowed time");
  while (!model.planned && model.columns.some((column) => column.name === name)) name += " (new)";
  const columns = model.planned ? model.columns : [...model.columns, { name, kind: model.start ? "date" : "number" }];
  const hint = "Optional, for the late risk";
  return [columns.map((column) => (column.name === name ? { ...column, hint } : column)), name];
}

export function initializeOrderForm(model) {
  const [columns, dueName] = listColumns(model);
  const controls = columns.map((column, index) => createField(column, index, model));
  getElement("order-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const row = Object.fromEntries(columns.map((column, index) => [column.name, readControl(controls[index])]));
    const due = dueName && row[dueName];
    const result = getElement("order-result");
    result.replaceChildren(createElement("h2", {}, "Prediction"));
    runTask(getElement("order-status"), "Predicting…", async (signal) => {
      appendExplanation(result, await fetchExplanation({ rows: [row], due: due == null ? null : dueName }, signal), model, due);
      result.focus({ preventScroll: true });
      result.scrollIntoView();
    });
  });
}
