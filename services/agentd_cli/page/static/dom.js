// Describing elements, and bringing the page into line with a description.
// Strings only ever become text nodes, so nothing that a model writes can become markup.

/** `tag` may have classes, as in "div.card.wide". Children that are null, false or "" are left out. */
export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const className = [...classes, properties?.class].filter(Boolean).join(" ");
  return {
    name,
    properties: { ...properties, class: className || null },
    children: children
      .flat(Infinity)
      .filter((child) => child || child === 0)
      .map((child) => (child.name ? child : { name: "#text", properties: {}, text: String(child) })),
  };
}

const descriptions = new WeakMap();

/** Elements that stay are kept, and with them the focus, the scrolling and what has been typed. */
export function patch(parent, children) {
  const existing = new Map([...parent.childNodes].map((node) => [descriptions.get(node)?.id, node]));
  const seen = new Map();
  const nodes = children.map((child) => {
    const kind = `${child.name} ${child.properties.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    const id = `${kind} ${seen.get(kind)}`;
    const node = existing.get(id) ?? create(child);
    existing.delete(id);
    update(node, { ...child, id });
    return node;
  });
  for (const node of existing.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ name }) {
  return name === "#text" ? document.createTextNode("") : document.createElement(name);
}

function update(node, description) {
  const before = descriptions.get(node)?.properties ?? {};
  descriptions.set(node, description);
  if (description.name === "#text") {
    if (node.data !== description.text) node.data = description.text;
    return;
  }
  for (const name of Object.keys({ ...before, ...description.properties })) {
    const value = description.properties[name];
    if (value !== before[name] && name !== "key") setProperty(node, name, value);
  }
  patch(node, description.children);
}

function setProperty(element, name, value) {
  if (name.startsWith("on")) element[name] = value ?? null;
  else if (name === "style") element.style.cssText = value ?? "";
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
