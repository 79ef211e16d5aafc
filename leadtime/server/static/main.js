// Sign-in, and navigation between the views.

import { runTask, sendRequest } from "./api.js";
import { getElement } from "./dom.js";
import { initializeOrderForm } from "./new-order.js";
import { OpenOrders } from "./open-orders.js";
import { initializeUploadForm } from "./upload.js";

function showView(openOrders) {
  const links = [...document.querySelectorAll("nav a[href^='#']")];
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    getElement(`${link.hash.slice(1)}-view`).hidden = link !== current;
  }
  document.title = `${current.textContent} · leadtime`;
  if (current.hash === "#open-orders" && !openOrders.isRequested) openOrders.loadOrders();
  return current;
}

async function loadModel() {
  const model = await (await sendRequest("model")).json();
  getElement("subtitle").textContent = `${model.target}${model.unit ? `, in ${model.unit}` : ""}`;
  getElement("old-model").hidden = model.has_distribution;
  getElement("sign-in").hidden = true;
  document.querySelector("nav").hidden = false;
  for (const element of document.querySelectorAll("[data-needs-distribution]")) element.hidden = !model.has_distribution;
  for (const element of document.querySelectorAll("[data-needs-dates]")) element.hidden = !model.start;
  const openOrders = new OpenOrders(model);
  initializeOrderForm(model);
  initializeUploadForm(model, openOrders);
  // The control that had the focus may be in the view that is now hidden.
  addEventListener("hashchange", () => showView(openOrders).focus());
  showView(openOrders);
}

getElement("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  runTask(getElement("page-status"), "Signing in…", async (signal) => {
    const headers = { Authorization: `Bearer ${getElement("token").value.trim()}` };
    await sendRequest("session", { method: "POST", headers, signal }).catch((error) => {
      throw error.status === 401 ? new Error("The token is wrong.") : error;
    });
    event.target.reset();
    await loadModel();
  });
});

runTask(getElement("page-status"), "Loading…", () =>
  loadModel().catch((error) => {
    if (error.status !== 401) throw error;
    getElement("sign-in").hidden = false;
    getElement("token").focus();
  }),
);
