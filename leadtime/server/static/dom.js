// Element builders. Strings become text nodes, so users' text is never parsed as markup.

export const getElement = (id) => document.getElementById(id);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Each of `columns` has a `title`, a `render(item)` function and optionally a `className`. */
export function createTable(columns, items, className) {
  const createCell = (column, item) =>
    createElement("td", { class: column.className, "data-title": column.title }, column.render(item));
  const headers = columns.map((column) => createElement("th", { scope: "col", class: column.className }, column.title));
  const rows = items.map((item) => createElement("tr", {}, ...columns.map((column) => createCell(column, item))));
  const head = createElement("thead", {}, createElement("tr", {}, ...headers));
  return createElement("table", { class: className }, head, createElement("tbody", {}, ...rows));
}

/** Replace the options of `select` by a blank one and `values`. The selection is kept if it is still offered. */
export function setOptions(select, blankLabel, values, selected = select.value) {
  select.replaceChildren(new Option(blankLabel, ""), ...values.map((value) => new Option(value, value)));
  select.value = values.includes(selected) ? selected : "";
}
