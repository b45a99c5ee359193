// The bar at the top of both pages.

import { find, make } from "./dom.js";
import { routeUrl } from "./server.js";
import { startThemeButton } from "./theme.js";

/** Wires the theme button, makes links keep the page's `target`, and links to the others. */
export function startHeader() {
  startThemeButton();
  for (const link of document.links) link.href = routeUrl(link.href);
  const target = new URLSearchParams(location.search).get("target");
  if (target === null) return;
  showProgram({ name: target, pid: 0 });
  // Without a target, the index is the list of services.
  const list = new URL(routeUrl("./"));
  list.search = "";
  find("program", HTMLElement).before(make("a", { id: "services", href: list.href }, "Services"));
}

/** @param {{ name: string, pid: number }} program */
export function showProgram({ name, pid }) {
  document.title = `${name} · pprofd`;
  find("program", HTMLElement).textContent = name;
  find("pid", HTMLElement).textContent = pid > 0 ? `pid ${pid}` : "";
}
