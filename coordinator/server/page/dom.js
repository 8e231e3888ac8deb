// Views make fresh elements, and `morph` brings the page to match them. A string only ever becomes
// a text node or an attribute's value, so nothing that a ticket says can become markup.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "text", "title", "circle"]);
const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onkeydown"]);

/**
 * @param {string} name A tag and its classes, such as `p.dim`.
 * @param {Record<string, unknown> | Child} [first] Its attributes and handlers, or a child.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(name, first, ...children) {
  const [tag, ...classes] = name.split(".");
  const space = SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml";
  const element = /** @type {HTMLElement} */ (document.createElementNS(`http://www.w3.org/${space}`, tag));
  if (classes.length > 0) element.classList.add(...classes);
  const hasAttributes = first?.constructor === Object;
  for (const [key, value] of Object.entries(hasAttributes ? first : {})) {
    if (typeof value === "function") Object.assign(element, { [key]: value });
    else if (value !== false && value != null) element.setAttribute(key, String(value));
  }
  const all = /** @type {unknown[]} */ ([hasAttributes ? null : first, children]).flat(Infinity);
  const shown = all.filter((child) => child !== false && child != null && child !== "");
  element.append(...shown.map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/** @type {WeakMap<Element, () => Child>} */
const builders = new WeakMap();

/**
 * An element whose children are costly to make. They are made again only when `version` changes.
 * @param {string} name
 * @param {string} version
 * @param {() => Child} build
 */
export function lazy(name, version, build) {
  const element = h(name, { "data-version": version });
  builders.set(element, build);
  return element;
}

/**
 * Makes the children of the lazy elements in `node`.
 * @param {Node} node
 */
function expand(node) {
  if (!(node instanceof Element)) return node;
  for (const element of [node, ...node.querySelectorAll("[data-version]")]) {
    const build = builders.get(element);
    if (build && builders.delete(element)) element.append(...h("div", [build()]).childNodes);
  }
  return node;
}

/**
 * Gives `old` the children of `fresh`. Those with the same tag and `data-key` stay, and with them
 * the focus, the selection and what has been typed.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  const wanted = [...fresh.childNodes];
  const spare = Map.groupBy(old.childNodes, identity);
  const kept = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const left of spare.values()) left.forEach((node) => node.remove());
  let place = old.firstChild;
  wanted.forEach((node, index) => {
    const own = kept[index];
    if (own) update(own, node);
    if (own && own === place) place = own.nextSibling;
    else old.insertBefore(own ?? expand(node), place);
  });
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : "";
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (builders.has(fresh)) {
    if (old.getAttribute("data-version") === fresh.getAttribute("data-version")) return;
    expand(fresh);
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) {
    /** @type {HTMLElement} */ (old)[name] = /** @type {any} */ (fresh)[name];
  }
  morph(old, fresh);
}
