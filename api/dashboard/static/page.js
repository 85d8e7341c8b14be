// Every page works without scripts. They add live updates, waits that show, copying and keys.
import "./live.js";
import "./send.js";

const all = (selector) => [...document.querySelectorAll(selector)];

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
