// Brings a part of the page up to date in place, so that the focus, open menus and scrolled tables stay.

const edited = new WeakSet();
document.addEventListener("input", ({ target }) => edited.add(target));

// The server's reply may overwrite these controls again, unless the user edits them first.
export function markAsSent(controls) {
  for (const control of controls) edited.delete(control);
}

export function patch(part, fresh) {
  const focused = document.activeElement;
  patchNode(part, fresh);
  if (!focused.isConnected && focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

function patchNode(node, fresh) {
  // An id tells one campaign's Cancel button from another's.
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id) return node.replaceWith(fresh);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  const state = node.type === "checkbox" ? "checked" : "value";
  const wanted = (edited.has(node) ? node : fresh)[state];
  patchAttributes(node, fresh);
  const children = [...node.childNodes];
  [...fresh.childNodes].forEach((child) => (children.length ? patchNode(children.shift(), child) : node.append(child)));
  for (const left of children) left.remove();
  if (node.matches("input, select") && node[state] !== wanted) node[state] = wanted;
}

function patchAttributes(node, fresh) {
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
}
