// Sends a `data-send` form without leaving the page. The wait shows, and after an error the form is as it was.
import { AS_PAGE, parsePage } from "./live.js";
import { patch } from "./patch.js";

const sending = document.getElementById("sending");
let current = null;
sending.querySelector("button").addEventListener("click", () => current?.abort());

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-send]")) return;
  event.preventDefault();
  if (current) return;
  current = new AbortController();
  const stopClock = showWait(event.submitter?.dataset.wait ?? form.dataset.send);
  showError(null);
  try {
    await receive(await send(form, event.submitter, current.signal));
  } catch {
    if (!current.signal.aborted) showError("The service did not answer. Nothing in the form is lost: try again.");
  } finally {
    stopClock();
    current = null;
  }
});

function send(form, submitter, signal) {
  const fields = new FormData(form, submitter);
  const options = { signal, headers: AS_PAGE };
  if (form.method === "post") return fetch(form.action, { ...options, method: "POST", body: fields });
  return fetch(`${form.action}?${new URLSearchParams(fields)}`, options);
}

async function receive(response) {
  const fileName = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  if (fileName) return save(await response.blob(), fileName);
  if (response.redirected) return location.assign(response.url);
  const page = parsePage(await response.text());
  if (response.ok) return patch(document.getElementById("result"), page.getElementById("result"));
  showError(page.querySelector("main [role=alert]") ?? `The service answered with status ${response.status}.`);
}

function save(content, fileName) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function showWait(text) {
  const started = Date.now();
  const tick = () => (sending.querySelector("span").textContent = `${text} ${Math.round((Date.now() - started) / 1000)} s`);
  const clock = setInterval(tick, 1000);
  tick();
  sending.hidden = false;
  return () => {
    clearInterval(clock);
    sending.hidden = true;
  };
}

const refused = document.getElementById("refused");
refused.querySelector("button").addEventListener("click", () => showError(null));

// The error is a text, or the alert of the page that the service sent.
function showError(error) {
  refused.hidden = error === null;
  refused.querySelector("p").replaceChildren(...(error?.childNodes ?? [error ?? ""]));
}
