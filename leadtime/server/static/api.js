// Calls to the server, and their progress and errors on the page.

const controllers = new WeakMap();

/** Return the response, or throw an error with the server's message and the `status`. */
export async function sendRequest(url, options = {}) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. Check that it is still running.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  const message = response.status === 401 ? "You are signed out. Reload the page to sign in." : detail;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function fetchExplanation(request, signal) {
  const headers = { "Content-Type": "application/json" };
  return (await sendRequest("explain", { method: "POST", headers, body: JSON.stringify(request), signal })).json();
}

/** Post `file` to `path`, or get `path` if there is none. Blank `options` are left out. */
export function sendFile(path, file, options, signal) {
  const query = new URLSearchParams(Object.entries({ ...options, name: file?.name }).filter(([, value]) => value));
  const upload = file && { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file };
  return sendRequest(`${path}?${query}`, { ...upload, signal });
}

/** Show `progressText` in `status`, then the text that `task(signal)` returns, or its error. Aborts the previous task. */
export async function runTask(status, progressText, task) {
  controllers.get(status)?.abort();
  const controller = new AbortController();
  controllers.set(status, controller);
  const showText = (text, isError = false) => {
    if (controller.signal.aborted) return;
    status.textContent = text ?? "";
    status.classList.toggle("error", isError);
  };
  showText(progressText);
  try {
    showText(await task(controller.signal));
  } catch (error) {
    showText(error.message, true);
  }
}
