// Builds elements. A string only ever becomes a text node or an attribute.

// Control characters would not show, and these others reorder what follows them.
const hidden = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g; // eslint-disable-line no-control-regex
const escape = (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`;

const handlers = ['onclick', 'onchange', 'oninput', 'onsubmit'];

function nodes(children) {
  return children.flat(Infinity)
    .filter((child) => child != null && child !== false)
    .map((child) => child instanceof Node ? child : document.createTextNode(String(child).replace(hidden, escape)));
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// A place for content that changes, with no box of its own.
export const slot = () => h('div', { class: 'slot' });

export const replace = (parent, ...children) => parent.replaceChildren(...nodes(children));

// Like replace, but touches only what differs, so that a refresh disturbs
// neither the focus nor selected text. An element with a data-key is reused
// only for the same key: a focused button never comes to mean another row.
export function update(parent, ...children) {
  const wanted = nodes(children);
  const present = [...parent.childNodes];
  wanted.forEach((node, i) => i < present.length ? morph(present[i], node) : parent.append(node));
  present.slice(wanted.length).forEach((node) => node.remove());
}

function morph(old, node) {
  if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) {
    old.replaceWith(node);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
  } else {
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    for (const name of handlers) old[name] = node[name];
    update(old, [...node.childNodes]);
  }
}
