// The form that uploads a table, to download it with predictions or to list its open orders.

import { runTask, sendFile } from "./api.js";
import { createElement, getElement } from "./dom.js";

async function saveResponse(response) {
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  const url = URL.createObjectURL(await response.blob());
  createElement("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  return name;
}

export function initializeUploadForm(model, openOrders) {
  const limit = `${model.max_upload_bytes / 2 ** 20} MiB`;
  getElement("upload-hint").textContent = `With the columns of ${model.table}, and up to ${limit}. The server keeps no copy.`;
  getElement("upload-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const [file] = getElement("upload-file").files;
    const options = Object.fromEntries(new FormData(event.target));
    runTask(getElement("upload-status"), "Predicting…", async (signal) => {
      if (file.size > model.max_upload_bytes) throw new Error(`${file.name} exceeds the limit of ${limit}. Split it.`);
      openOrders.selectFile(file, options);
      if (event.submitter?.value !== "list") {
        return `Downloaded ${await saveResponse(await sendFile("predict-file", file, options, signal))}.`;
      }
      location.hash = "#open-orders";
    });
  });
}
