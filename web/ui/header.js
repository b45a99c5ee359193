// The bar at the top of both pages.

import { find } from "./dom.js";
import { routeUrl } from "./server.js";
import { toggleTheme } from "./theme.js";

/** Wires the theme button, and makes links keep the page's `target`. */
export function startHeader() {
  find("theme", HTMLButtonElement).addEventListener("click", toggleTheme);
  for (const link of document.links) link.href = routeUrl(link.href);
}

/** @param {import("./server.js").Status} status */
export function showProgram({ name, pid }) {
  document.title = `${name} · pprofd`;
  find("program", HTMLElement).textContent = name;
  find("pid", HTMLElement).textContent = pid > 0 ? `pid ${pid}` : "";
}
