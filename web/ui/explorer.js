// The flame-graph page. Every action changes one View; the URL, the profiles fetched and all that
// is on screen follow from it.

import { find } from "./dom.js";
import { showProgram, startHeader } from "./header.js";
import { canSnapshot, hasHistory, titleOf } from "./kinds.js";
import { showLoading, showNotice, showRecording } from "./notice.js";
import { Results } from "./results.js";
import { fetchStatus, fetchUsage, messageOf, poll } from "./server.js";
import { startShortcuts } from "./shortcuts.js";
import { showKinds, showSourceBar } from "./source-bar.js";
import { download, fetchSource, sourceKey } from "./source.js";
import { onThemeChange } from "./theme.js";
import { Timeline } from "./timeline.js";
import { CPU_KIND, formatView, parseView } from "./view.js";

/** @import { Kind, Status } from "./server.js" */
/** @import { Source } from "./source.js" */
/** @import { View } from "./view.js" */

const FIRST_RANGE_SECONDS = 60;
const USAGE_POLL_MS = 2000;

/** @type {Status} */
let status;
let view = parseView(location.hash);
/** @type {Source | null} */
let source = null;
/** The key of what `source` holds or is being fetched for. */
let wantedKey = "";
let fetching = new AbortController();

const searchBox = find("search", HTMLInputElement);
const results = new Results(change);
const timeline = new Timeline((role, range) => {
  timeline.role = "range";
  change({ [role]: range, seconds: 0 });
});

function currentKind() {
  return status.profiles.find((kind) => kind.route === view.kind) ?? status.profiles[0];
}

/** @param {Partial<View>} changes */
function change(changes) {
  const before = formatView(view);
  view = { ...view, ...changes };
  // Back should undo a search, not each letter of it.
  const isTyping = Boolean(changes.search) && Boolean(parseView(before).search);
  if (!isTyping && formatView(view) !== before) history.pushState(null, "", formatView(view));
  show();
}

/**
 * Fetches anew, even if the view stays the same.
 * @param {Partial<View>} changes
 */
function reload(changes) {
  wantedKey = "";
  change(changes);
}

function show() {
  const kind = currentKind();
  const ranges = hasHistory(kind, status)
    ? { range: view.range ?? timeline.latest(FIRST_RANGE_SECONDS) }
    : { range: null, baseline: null };
  view = { ...view, ...ranges, kind: kind.route };
  if (formatView(view) !== location.hash) history.replaceState(null, "", formatView(view));
  if (sourceKey(view) !== wantedKey) void load(kind);

  showKinds(status, view, (route) =>
    reload({ kind: route, seconds: 0, sampleType: "", filters: new Map(), zoom: [] }),
  );
  showSourceBar(status, kind, view, source, timeline.role === "baseline");
  timeline.show(view.seconds ? { range: null, baseline: null } : view);
  showToolbar();
  if (source) results.show(source, view);
}

function showToolbar() {
  if (searchBox.value !== view.search) searchBox.value = view.search;
  find("invert", HTMLElement).ariaPressed = String(view.inverted);
  find("table", HTMLElement).ariaPressed = String(view.table);
  find("download", HTMLButtonElement).disabled = !source;
  find("download-baseline", HTMLElement).hidden = !source?.baseline || !view.baseline;
}

/**
 * Says why there is nothing to fetch, if that is so.
 * @param {Kind} kind
 */
function explainIdle(kind) {
  if (!kind.on) {
    const remedy = kind.flag
      ? `Start the program with “pprofd run ${kind.flag}” to collect it.`
      : "";
    showNotice(`${titleOf(kind)} profiling is switched off`, remedy);
  } else if (view.seconds || view.range || canSnapshot(kind)) {
    return false;
  } else if (hasHistory(kind, status)) {
    showNotice("The history is just starting", "Its first second will be here in a moment.");
  } else {
    const why =
      kind.route === CPU_KIND
        ? "History is off (--history 0), so samples are taken only while you record."
        : "This profile is taken only while you record.";
    showNotice("Nothing recorded yet", why, { label: "Start recording", run: record });
  }
  return true;
}

/** @param {Kind} kind */
async function load(kind) {
  fetching.abort();
  const { signal } = (fetching = new AbortController());
  wantedKey = sourceKey(view);
  source = null;
  results.clear();
  if (explainIdle(kind)) return;
  if (view.seconds) showRecording(view.seconds, () => change({ seconds: 0 }));
  else showLoading();
  try {
    source = await fetchSource(view, signal);
  } catch (error) {
    const retry = { label: "Try again", run: () => reload({}) };
    if (!signal.aborted) showNotice("The profile could not be loaded", messageOf(error), retry);
    return;
  }
  show();
}

function record() {
  timeline.role = "range";
  reload({ seconds: Number(find("seconds", HTMLSelectElement).value), baseline: null });
}

function toggleComparison() {
  const begins = !view.baseline && timeline.role === "range";
  timeline.role = begins ? "baseline" : "range";
  if (begins) find("timeline", HTMLElement).focus();
  change({ baseline: null });
}

/** Undoes the innermost thing in progress. */
function escape() {
  if (view.seconds && !source) change({ seconds: 0 });
  else if (timeline.role === "baseline") toggleComparison();
  else change(view.zoom.length > 0 ? { zoom: [] } : { search: "" });
}

async function refreshUsage() {
  try {
    timeline.setUsage(await fetchUsage());
    find("offline", HTMLElement).hidden = true;
  } catch {
    find("offline", HTMLElement).hidden = false;
  }
}

/** @param {number} seconds */
async function showLatest(seconds) {
  await refreshUsage();
  change({ range: timeline.latest(seconds), seconds: 0 });
}

function wireControls() {
  const actions = {
    "last-minute": () => showLatest(60),
    "last-five": () => showLatest(300),
    "all-history": () => showLatest(Infinity),
    compare: toggleComparison,
    swap: () => change({ range: view.baseline, baseline: view.range }),
    record,
    snapshot: () => reload({ seconds: 0 }),
    invert: () => change({ inverted: !view.inverted, zoom: [] }),
    table: () => change({ table: !view.table }),
    download: () => source && download(source.profile, `${status.name}-${view.kind}`),
    "download-baseline": () =>
      source?.baseline && download(source.baseline, `${status.name}-baseline`),
    help: () => find("keys", HTMLDialogElement).showModal(),
  };
  for (const [id, action] of Object.entries(actions)) find(id, HTMLElement).onclick = action;
  searchBox.addEventListener("input", () => change({ search: searchBox.value }));
  addEventListener("popstate", () => {
    view = parseView(location.hash);
    show();
  });
  startShortcuts(escape);
  onThemeChange(show);
}

async function start() {
  showLoading();
  try {
    status = await fetchStatus();
  } catch (error) {
    showNotice("The profiler could not be reached", messageOf(error), {
      label: "Try again",
      run: start,
    });
    return;
  }
  showProgram(status);
  if (status.history_seconds > 0) {
    await refreshUsage();
    poll(async () => {
      await refreshUsage();
      if (view.kind === CPU_KIND && !view.range) show();
    }, USAGE_POLL_MS);
  }
  wireControls();
  show();
}

startHeader();
await start();
