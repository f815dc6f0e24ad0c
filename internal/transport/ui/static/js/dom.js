// Views describe what they want with h(), and patch() changes only what differs, so a refresh
// keeps the focus, the selection and the scroll position. A string is always text.

const svgNamespace = "http://www.w3.org/2000/svg";

// h("a.name", {href}, "text") describes an element. The attributes may be left out. Among them,
// `key` names a child among its siblings, and `on...` and `data` are set as properties.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const given = children[0]?.constructor === Object ? children.shift() : {};
  const attributes = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") || undefined };
  return new Description(tag, attributes, children);
}

class Description {
  constructor(tag, { key, ...attributes }, children) {
    Object.assign(this, { tag, key, attributes, children });
  }
}

const applied = new WeakMap(); // node -> {identity, attributes}

// patch makes the parent's children match the descriptions. null, undefined and false keep a place empty.
export function patch(parent, ...children) {
  const focused = document.activeElement;
  const wanted = identify(children);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = applied.get(node)?.identity;
    if (wanted.has(identity)) kept.set(identity, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = kept.get(identity) ?? create(parent, child);
    update(node, child, identity);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it was moved
}

// identify names each child by its key, or else by its place among the nested lists.
function identify(children, path = "", wanted = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) identify(child, `${path}${place}.`, wanted);
    else if (child != null && child !== false) wanted.set(`${child.tag} ${path}${child.key ?? place}`, child);
  });
  return wanted;
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const inDrawing = child.tag === "svg" || parent.namespaceURI === svgNamespace;
  return inDrawing ? document.createElementNS(svgNamespace, child.tag) : document.createElement(child.tag);
}

function update(node, child, identity) {
  const before = applied.get(node)?.attributes ?? {};
  applied.set(node, { identity, attributes: child.attributes });
  if (!(child instanceof Description)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    const value = child.attributes[name];
    if (value === before[name]) continue;
    if (name === "data" || name.startsWith("on")) node[name] = value ?? null;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!child.tag.includes("-")) patch(node, child.children); // a custom element draws itself
}
