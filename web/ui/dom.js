// Finds and makes elements. Strings only ever become text nodes, so no name from the profiled
// program can turn into markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "innerHTML" | "outerHTML">>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Replaces an element's children. If one of its controls had the keyboard, the control that takes
 * its place gets it.
 * @param {HTMLElement} parent
 * @param {(Node | string)[]} children
 */
export function refill(parent, children) {
  const controls = () => [...parent.querySelectorAll("a, button, select")];
  const focused = controls().findIndex((control) => control === document.activeElement);
  parent.replaceChildren(...children);
  const heir = controls()[focused];
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {string} color */
export function swatch(color) {
  const element = make("span", { className: "swatch" });
  element.style.background = color;
  return element;
}
