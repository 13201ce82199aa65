// DOM helpers. Strings only become text nodes and attribute values, never markup.

export const $ = (id) => document.getElementById(id);

/** createElement("button.quiet", {title: "…", onclick}, "text", child). Falsy children are omitted. */
export function createElement(selector, attributes = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  if (classNames.length) element.classList.add(...classNames);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  setChildren(element, ...children);
  return element;
}

export function setChildren(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Like `setChildren`, and the link or button at the focused index keeps the focus. */
export function setChildrenKeepingFocus(parent, ...children) {
  const getControls = () => [...parent.querySelectorAll("a, button")];
  const focusedIndex = getControls().indexOf(document.activeElement);
  setChildren(parent, ...children);
  if (focusedIndex >= 0) getControls()[focusedIndex]?.focus({ preventScroll: true });
}

export function createSvgElement(tagName, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function createIcon(name) {
  return createSvgElement("svg", { class: "icon" }, createSvgElement("use", { href: `#i-${name}` }));
}

export function createButton(iconName, text, onclick, shortcutKey) {
  const keyHint = shortcutKey && createElement("kbd", {}, shortcutKey);
  return createElement("button", { onclick }, createIcon(iconName), text, keyHint);
}

/** Wrap a click handler so that the second click of a double click does nothing. */
export const ignoreRepeatedClicks = (handler) => (event) => event.detail > 1 || handler(event);

export function createIconButton(iconName, label, onclick, attributes = {}) {
  const allAttributes = { "aria-label": label, title: label, onclick, ...attributes };
  return createElement("button.quiet.square", allAttributes, createIcon(iconName));
}

export function createMeter(fraction) {
  const meter = createElement("span.meter", { "aria-hidden": true });
  meter.style.setProperty("--fraction", fraction);
  return meter;
}
