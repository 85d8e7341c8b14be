// Every page works without this script. It adds live updates, copying and keys.
"use strict";

const POLL_MS = 2000;
const all = (selector) => [...document.querySelectorAll(selector)];

async function fetchPage(url) {
  const html = await fetch(url)
    .then((response) => (response.status < 500 ? response.text() : null))
    .catch(() => null);
  document.getElementById("offline").hidden = html !== null;
  return html === null ? null : new DOMParser().parseFromString(html, "text/html");
}

// Keeps the focus, and the place in tables that are scrolled sideways.
function replace(part, fresh) {
  if (part.innerHTML === fresh.innerHTML) return;
  const focused = document.activeElement;
  const controls = () => [...part.querySelectorAll("a, button, input, summary, pre")];
  const place = controls().indexOf(focused);
  const offsets = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = offsets[index] ?? 0));
  if (place < 0) return;
  // By id where there is one, so that a new campaign does not move the focus to another's Cancel.
  (focused.id ? document.getElementById(focused.id) : controls()[place])?.focus({ preventScroll: true });
}

let latestUrl;
async function applyForm(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  const url = `${form.getAttribute("action")}?${query}`.replace(/\?$/, "");
  if (url === latestUrl) return;
  latestUrl = url;
  const page = await fetchPage(url);
  if (url !== latestUrl) return;
  if (!page) return (latestUrl = null);
  const id = form.dataset.live || "result";
  if (!page.getElementById(id)) return location.assign(url);
  replace(document.getElementById(id), page.getElementById(id));
  history.replaceState(null, "", url);
}

async function poll() {
  const page = document.hidden || !getSelection().isCollapsed ? null : await fetchPage(location.href);
  if (page?.querySelector("[data-poll]")) {
    for (const part of all("[data-poll]")) replace(part, page.getElementById(part.id));
  } else if (page?.getElementById("tilings")) {
    location.reload(); // The empty database has been filled.
  }
  setTimeout(poll, POLL_MS);
}
if (document.querySelector("[data-poll]")) setTimeout(poll, POLL_MS);

for (const type of ["change", "submit"]) {
  document.addEventListener(type, (event) => {
    const form = event.target.closest("form[data-live]");
    if (!form) return;
    event.preventDefault();
    applyForm(form);
  });
}

document.addEventListener("click", ({ target }) => {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(target);
  if (target.matches("[data-back]")) history.back();
  if (!target.matches("[data-copy]")) return;
  // The Clipboard API is absent on plain HTTP, which is how a lab reaches another host.
  getSelection().selectAllChildren(target.previousElementSibling);
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

document.addEventListener("pointerover", ({ target }) => {
  const core = target.closest(".cores [data-core]")?.dataset.core;
  for (const tile of all(core ? ".tile-map [data-core]" : ".faded")) {
    tile.classList.toggle("faded", Boolean(core) && tile.dataset.core !== core);
  }
});

function stepRow(step) {
  const rows = all("a[data-row]");
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

const KEYS = {
  "/": () => document.getElementById("field-shape")?.select(),
  j: () => stepRow(1),
  k: () => stepRow(-1),
  "[": () => document.querySelector("a[rel=prev]")?.click(),
  "]": () => document.querySelector("a[rel=next]")?.click(),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, select");
  if (event.key === "Escape") {
    if (typing) event.target.blur();
    for (const menu of all(".menu[open]")) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  } else if (event.key === "Enter" && event.target.matches("[data-live] input")) {
    event.target.form.requestSubmit();
    event.preventDefault();
  } else if (KEYS[event.key] && !typing && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
