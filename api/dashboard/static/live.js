// Keeps a page true while it is open: a `data-live` form applies itself, and a `data-poll` part refreshes.
import { markAsSent, patch } from "./patch.js";

const POLL_MS = 2000;
const main = document.getElementById("main");
const working = document.getElementById("working");
let newest = null; // The request that may still change the page: its url, its controller, and when it is done.

// A link or a row must not change between the press of a click and its release.
let clickEnded = Promise.resolve();
document.addEventListener("pointerdown", ({ button, target }) => {
  if (button !== 0 || !target.closest("a, button, summary")) return;
  clickEnded = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(resolve), { once: true });
  });
});

export const parsePage = (html) => new DOMParser().parseFromString(html, "text/html");
export const AS_PAGE = { Accept: "text/html" };

async function fetchPage(url, signal) {
  const html = await fetch(url, { signal, headers: AS_PAGE })
    .then((response) => (response.status < 500 ? response.text() : null))
    .catch(() => null);
  await clickEnded;
  if (signal.aborted) return null;
  document.getElementById("offline").hidden = html !== null;
  return html === null ? null : parsePage(html);
}

function request(url, work) {
  newest?.controller.abort();
  const controller = new AbortController();
  const done = fetchPage(url, controller.signal).then((page) => {
    if (controller.signal.aborted) return;
    newest = null;
    work(page);
  });
  newest = { url, controller, done };
}

const isStale = () => main.hasAttribute("aria-busy");

function apply(form) {
  const given = [...new FormData(form)].filter(([name, value]) => value !== "" || form.elements[name].required);
  const url = `${form.getAttribute("action")}?${new URLSearchParams(given)}`.replace(/\?$/, "");
  if (url === newest?.url) return;
  markAsSent(form.elements);
  main.setAttribute("aria-busy", "true");
  working.textContent = form.dataset.live;
  request(url, (page) => {
    working.textContent = "";
    if (!page) return; // What is shown stays dimmed, since it answers an earlier question.
    if (!page.getElementById(form.id)) return location.assign(url);
    patch(main, page.getElementById("main"));
    history.replaceState(null, "", url);
  });
}

for (const type of ["change", "submit"]) {
  document.addEventListener(type, (event) => {
    const form = event.target.closest("form[data-live]");
    if (!form) return;
    event.preventDefault();
    apply(form);
  });
}

// A `data-follows` control depends on the form. Clicked before the reply, it waits and then acts on the reply.
document.addEventListener("click", async (event) => {
  const control = event.target.closest("[data-follows]");
  if (!control || !isStale()) return;
  event.preventDefault();
  while (newest) await newest.done;
  if (!isStale()) document.getElementById(control.id)?.click();
});

function poll() {
  const parts = [...document.querySelectorAll("[data-poll]")];
  if (!parts.length || newest || document.hidden || !getSelection().isCollapsed) return;
  if (isStale()) return apply(document.querySelector("form[data-live]"));
  request(location.href, (page) => {
    if (!page) return;
    if (!parts.every((part) => page.getElementById(part.id))) return location.reload();
    for (const part of parts) patch(part, page.getElementById(part.id));
  });
}
setInterval(poll, POLL_MS);
