// The flame-graph page as `--output FILE.html` writes it: one profile, which the page holds, and no
// server.

import { find } from "./dom.js";
import { formatClock } from "./format.js";
import { showLoading, showNotice } from "./notice.js";
import { decodeProfile } from "./profile.js";
import { Results } from "./results.js";
import { messageOf } from "./server.js";
import { startShortcuts } from "./shortcuts.js";
import { download } from "./source.js";
import { onThemeChange, toggleTheme } from "./theme.js";
import { formatView, parseView } from "./view.js";

/** @import { Source } from "./source.js" */
/** @import { View } from "./view.js" */

const saved = find("saved", HTMLScriptElement);
const { name = "", pid = "", kind = "", description = "" } = saved.dataset;
const searchBox = find("search", HTMLInputElement);
const results = new Results(change);
let view = parseView(location.hash);
/** @type {Source} */
let source;

/** @param {Partial<View>} changes */
function change(changes) {
  const before = view;
  view = { ...view, ...changes };
  // Back should undo a search, not each letter of it.
  if (changes.search && before.search) history.replaceState(null, "", formatView(view));
  else if (formatView(view) !== formatView(before)) history.pushState(null, "", formatView(view));
  show();
}

function show() {
  if (searchBox.value !== view.search) searchBox.value = view.search;
  find("invert", HTMLElement).ariaPressed = String(view.inverted);
  find("table", HTMLElement).ariaPressed = String(view.table);
  results.show(source, view);
}

function showHeader() {
  document.title = `${name} · pprofd`;
  find("program", HTMLElement).textContent = name;
  find("pid", HTMLElement).textContent = `pid ${pid}`;
  find("hint", HTMLElement).textContent = description;
  find("theme", HTMLElement).onclick = toggleTheme;
  for (const link of [...document.links])
    if (link.classList.contains("brand")) link.removeAttribute("href");
    else link.remove();
}

function wireControls() {
  const actions = {
    invert: () => change({ inverted: !view.inverted, zoom: [] }),
    table: () => change({ table: !view.table }),
    download: () => download(source.profile, `${name}-${kind}`),
    help: () => find("keys", HTMLDialogElement).showModal(),
  };
  for (const [id, action] of Object.entries(actions)) find(id, HTMLElement).onclick = action;
  find("download", HTMLButtonElement).disabled = false;
  searchBox.addEventListener("input", () => change({ search: searchBox.value }));
  addEventListener("popstate", () => {
    view = parseView(location.hash);
    show();
  });
  startShortcuts(() => change(view.zoom.length > 0 ? { zoom: [] } : { search: "" }));
  onThemeChange(show);
}

async function start() {
  showLoading();
  try {
    const file = new Blob([Uint8Array.from(atob(saved.text), (byte) => byte.charCodeAt(0))]);
    source = { profile: { ...(await decodeProfile(file)), file } };
  } catch (error) {
    showNotice("The profile could not be loaded", messageOf(error));
    return;
  }
  const { unixSeconds } = source.profile;
  const day = new Date(unixSeconds * 1000).toLocaleDateString();
  find("selection-label", HTMLElement).textContent = `${day} ${formatClock(unixSeconds)}`;
  wireControls();
  show();
}

showHeader();
await start();
