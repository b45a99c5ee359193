// The flame-graph page as `--output FILE.html` writes it: one profile, which the page holds, and no
// server.

import { find } from "./dom.js";
import { formatClock, formatSeconds } from "./format.js";
import { showLoading, showNotice } from "./notice.js";
import { decodeProfile } from "./profile.js";
import { Results } from "./results.js";
import { messageOf } from "./server.js";
import { startShortcuts } from "./shortcuts.js";
import { download } from "./source.js";
import { onThemeChange, startThemeButton } from "./theme.js";
import { startToolbar } from "./toolbar.js";
import { formatView, parseView } from "./view.js";

/** @import { Source } from "./source.js" */
/** @import { View } from "./view.js" */

const saved = find("saved", HTMLScriptElement);
const { name = "", pid = "", kind = "", description = "" } = saved.dataset;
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
  results.show(source, view);
}

function showHeader() {
  document.title = `${name} · pprofd`;
  find("program", HTMLElement).textContent = name;
  find("pid", HTMLElement).textContent = `pid ${pid}`;
  find("hint", HTMLElement).textContent = description;
  startThemeButton();
  for (const part of document.querySelectorAll(".needs-server")) part.remove();
  for (const link of [...document.links])
    if (link.classList.contains("brand")) link.removeAttribute("href");
    else link.remove();
}

function wireControls() {
  startToolbar(() => view, change);
  const button = find("download", HTMLButtonElement);
  button.disabled = false;
  button.onclick = () => download(source.profile, source.name);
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
    source = {
      name: `${name}-${kind}`,
      profile: { ...(await decodeProfile(file)), file },
      isWindow: false,
    };
  } catch (error) {
    showNotice("The profile could not be loaded", messageOf(error));
    return;
  }
  const { unixSeconds, durationSeconds } = source.profile;
  const day = new Date(unixSeconds * 1000).toLocaleDateString();
  const length = durationSeconds > 0 ? ` (${formatSeconds(durationSeconds)})` : "";
  find("selection-label", HTMLElement).textContent = `${day} ${formatClock(unixSeconds)}${length}`;
  wireControls();
  show();
}

showHeader();
await start();
