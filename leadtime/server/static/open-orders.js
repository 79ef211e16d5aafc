// The list of open orders, its filters, and the dialog that explains one.

import { fetchExplanation, runTask, sendFile } from "./api.js";
import { createElement, createTable, getElement, setOptions } from "./dom.js";
import { formatDate, formatDuration } from "./format.js";
import { appendExplanation, createRiskBadge } from "./result.js";

const PAGE_SIZE = 50;
const SORT_DESCRIPTIONS = {
  late_probability: "most likely to be late first.",
  elapsed: "oldest first. Choose a due column to sort by risk.",
  prediction: "longest first.",
};

const formatLabel = ({ order, row }) => order ?? `row ${row}`;

export class OpenOrders {
  #model;
  #file = null;
  #fileOptions = {};
  #listing = null;
  #shownCount = PAGE_SIZE;
  isRequested = false;

  constructor(model) {
    this.#model = model;
    const categories = model.columns.filter((column) => column.kind === "category").map((column) => column.name);
    setOptions(getElement("filter-column"), "(no column)", categories);
    getElement("list-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.loadOrders();
    });
    getElement("filters").addEventListener("submit", (event) => event.preventDefault());
    getElement("filters").addEventListener("input", ({ target }) => {
      if (target.id === "filter-column") this.#updateValueFilter();
      this.#renderOrders(PAGE_SIZE);
    });
    getElement("list-more").addEventListener("click", () => {
      const firstNewIndex = this.#shownCount;
      this.#renderOrders(firstNewIndex + PAGE_SIZE);
      getElement("list-table").querySelectorAll("button")[firstNewIndex].focus();
    });
  }

  /** List the orders of `file` from now on, instead of those of the run's own table. */
  selectFile(file, { as_of = "", due = "", quantiles, explain, ...fileOptions }) {
    [this.#file, this.#fileOptions, this.isRequested] = [file, fileOptions, false];
    getElement("list-as-of").value = as_of;
    setOptions(getElement("list-due"), "(default)", due ? [due] : [], due);
    getElement("filters").reset();
  }

  loadOrders() {
    this.isRequested = true;
    getElement("list-result").hidden = true;
    getElement("list-source").textContent = "";
    const options = { ...this.#fileOptions, ...Object.fromEntries(new FormData(getElement("list-form"))) };
    runTask(getElement("list-status"), "Reading the table…", async (signal) => {
      const listing = (this.#listing = await (await sendFile("open-orders", this.#file, options, signal)).json());
      const date = listing.as_of ? `, as of ${formatDate(listing.as_of, this.#model)}` : "";
      getElement("list-source").textContent = `From ${listing.table}${date}.`;
      setOptions(getElement("list-due"), this.#model.planned ?? "(none)", listing.headers);
      if (!listing.open_count) return "This table has no open orders.";
      getElement("filter-risk").parentElement.hidden = !listing.due;
      getElement("list-result").hidden = false;
      this.#updateValueFilter();
      this.#renderOrders(PAGE_SIZE);
      return listing.notes.join(" ");
    });
  }

  #updateValueFilter() {
    const column = getElement("filter-column").value;
    const values = new Set(this.#listing.orders.map((order) => order.cells[column]).filter(Boolean));
    setOptions(getElement("filter-value"), "Any", [...values].sort());
    getElement("filter-value").disabled = !column;
  }

  #filterOrders() {
    const [text, risk, column, value] = ["text", "risk", "column", "value"].map((name) => getElement(`filter-${name}`).value);
    const matchesRisk = (probability) => (risk === "uncertain" ? probability >= 0.2 && probability < 1 : probability >= Number(risk));
    return this.#listing.orders.filter(
      ({ cells, prediction, ...identity }) =>
        [formatLabel(identity), ...Object.values(cells), prediction.note].join("\n").toLowerCase().includes(text.trim().toLowerCase()) &&
        (!risk || !this.#listing.due || matchesRisk(prediction.late_probability)) &&
        (!value || cells[column] === value),
    );
  }

  #renderOrders(shownCount) {
    this.#shownCount = shownCount;
    const { open_count, orders, sorted_by } = this.#listing;
    const matches = this.#filterOrders();
    const omission = open_count > orders.length ? ` Only the first ${orders.length.toLocaleString("en")} are searched.` : "";
    const counts = `${matches.length.toLocaleString("en")} of ${open_count.toLocaleString("en")}`;
    getElement("list-count").textContent = `${counts} open orders, ${SORT_DESCRIPTIONS[sorted_by]}${omission}`;
    getElement("list-table").replaceChildren(createTable(this.#listColumns(), matches.slice(0, shownCount), "orders"));
    getElement("list-more").hidden = matches.length <= shownCount;
  }

  #listColumns() {
    const model = this.#model;
    const { due, as_of, orders } = this.#listing;
    const category = getElement("filter-column").value;
    const createColumn = (title, render) => ({ title, render, className: "unbroken" });
    const createQuantileColumn = (title, finish, duration) =>
      createColumn(title, ({ prediction }) => formatDate(prediction[finish], model) || formatDuration(prediction[duration], model));
    const renderButton = (order) => {
      const button = createElement("button", { type: "button", class: "link", "aria-haspopup": "dialog" }, formatLabel(order));
      button.addEventListener("click", () => this.#explainOrder(order));
      // The lines of one order share its number.
      return createElement("span", {}, button, order.order && createElement("small", {}, `row ${order.row}`));
    };
    return [
      { title: "Order", render: renderButton },
      due && createColumn("Chance late", ({ prediction }) => createRiskBadge(prediction.late_probability)),
      category && { title: category, render: ({ cells }) => cells[category] },
      model.start && createColumn("Started", ({ cells }) => formatDate(cells[model.start], model)),
      as_of && createColumn("Running for", ({ prediction }) => formatDuration(prediction.elapsed, model)),
      due && createColumn("Due", ({ cells }) => formatDate(cells[due], model)),
      createQuantileColumn("Expected", "finish", "prediction"),
      createQuantileColumn("90 % sure", "finish_p90", "p90"),
      orders.some(({ prediction }) => prediction.note) && { title: "Note", render: ({ prediction }) => prediction.note, className: "note" },
    ].filter(Boolean);
  }

  #explainOrder({ cells, prediction, ...identity }) {
    const { as_of, due } = this.#listing;
    getElement("dialog-title").textContent = formatLabel(identity);
    getElement("dialog-result").replaceChildren();
    getElement("order-dialog").showModal();
    runTask(getElement("dialog-status"), "Explaining…", async (signal) => {
      const explanation = await fetchExplanation({ rows: [cells], as_of: prediction.elapsed == null ? null : as_of }, signal);
      // The list's risk is kept, since a due column's format is inferred from the whole table.
      appendExplanation(getElement("dialog-result"), { ...explanation, prediction }, this.#model, cells[due]);
    });
  }
}
