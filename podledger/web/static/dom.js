// Builds elements. Strings only ever become text nodes and attribute values, so no name can be markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** h("td.num", {title: "..."}, "text", child, [children]). Null and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) setAttribute(element, name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false).map(visible));
  return element;
}

/** Control characters, and the marks that reorder text, could make one name look like another. */
function visible(child) {
  if (typeof child !== "string") return child;
  return child.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (mark) =>
    "\n\t".includes(mark) ? mark : `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function setAttribute(element, name, value) {
  if (value == null || value === false) return;
  // The content security policy forbids the style attribute, and allows this.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Gives `parent` these children by changing what differs, so that focus, selection and scrolling survive. */
export function patch(parent, ...children) {
  const wanted = children.flat(Infinity).filter(Boolean);
  const keyOf = (node) => node.dataset?.key;
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  wanted.forEach((next, index) => {
    const here = parent.childNodes[index] ?? null;
    const old = keyOf(next) ? keyed.get(keyOf(next)) : here && !keyOf(here) && here;
    keyed.delete(keyOf(next));
    if (old?.nodeName !== next.nodeName) return parent.insertBefore(next, here);
    if (old !== here) parent.insertBefore(old, here);
    update(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = next.data);
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  patch(old, [...next.childNodes]);
}
