// The controls that change how a profile is shown, with or without a server.

import { find } from "./dom.js";
import { listsThreads, THREADS_KIND } from "./view.js";

/** @import { ChangeView, View } from "./view.js" */

const searchBox = find("search", HTMLInputElement);

/**
 * @param {() => View} current
 * @param {ChangeView} change
 */
export function startToolbar(current, change) {
  const actions = {
    "as-list": () => change({ graph: false, baseline: null }),
    "as-graph": () => change({ graph: true }),
    native: () => change({ hidesNative: !current().hidesNative, zoom: [] }),
    invert: () => change({ inverted: !current().inverted, zoom: [] }),
    table: () => change({ table: !current().table }),
    "close-function": () => change({ search: "" }),
    help: () => find("keys", HTMLDialogElement).showModal(),
  };
  for (const [id, action] of Object.entries(actions)) find(id, HTMLElement).onclick = action;
  searchBox.addEventListener("input", () => change({ search: searchBox.value }));
}

/**
 * @param {View} view
 * @param {boolean} canHideNative
 */
export function showToolbar(view, canHideNative) {
  const isList = listsThreads(view);
  if (searchBox.value !== view.search) searchBox.value = view.search;
  searchBox.placeholder = isList ? "Search threads and their stacks" : "Search functions";
  const pressed = {
    "as-list": isList,
    "as-graph": !isList,
    native: view.hidesNative,
    invert: view.inverted,
    table: view.table,
  };
  for (const [id, isPressed] of Object.entries(pressed))
    find(id, HTMLElement).ariaPressed = String(isPressed);
  const visible = {
    "thread-controls": view.kind === THREADS_KIND,
    native: canHideNative && !isList,
    invert: !isList,
    table: !isList,
  };
  for (const [id, isVisible] of Object.entries(visible)) find(id, HTMLElement).hidden = !isVisible;
}
