// Changes the page to match new HTML in place, which keeps the focus, a drag and an open panel.

// Unless `settled`, later changes are still on their way, and the controls keep what they show.
export function patch(element, html, settled) {
  const template = document.createElement("template");
  template.innerHTML = html;
  patchChildren(element, template.content, settled);
}

function patchChildren(parent, model, settled) {
  let node = parent.firstChild;
  for (const wanted of [...model.childNodes]) {
    const moved = wanted.id && [...parent.children].find(each => each.id === wanted.id);
    while (moved && node && node !== moved) {
      node = node.nextSibling;
      (node?.previousSibling ?? parent.lastChild).remove();
    }
    if (node?.nodeName === wanted.nodeName && node.id === wanted.id) {
      patchNode(node, wanted, settled);
      node = node.nextSibling;
    } else parent.insertBefore(wanted, node);
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

function patchNode(node, wanted, settled) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  const isControl = node.matches("input, select, textarea, [role=slider]");
  if (isControl && !settled) return;
  const { value, checked } = wanted;
  const editing = node === document.activeElement && node.matches("input:not([type=checkbox]), textarea")
    && (node.value !== node.defaultValue || "live" in node.dataset);
  const typed = node.value;
  for (const { name } of [...node.attributes]) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted, settled);
  if (node.type === "checkbox") node.checked = checked;
  else if (isControl && node.value !== (editing ? typed : value)) node.value = editing ? typed : value;
}
