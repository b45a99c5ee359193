// The flame-graph page. Every action changes one View; the URL, the profiles fetched and all that
// is on screen follow from it.

import { find } from "./dom.js";
import { explainIdle } from "./empty.js";
import { startHeader } from "./header.js";
import { canSnapshot, hasHistory, hasLiveThreads } from "./kinds.js";
import { showLoading, showNotice, showRecording } from "./notice.js";
import { Program } from "./program.js";
import { Results } from "./results.js";
import { messageOf, poll } from "./server.js";
import { startShortcuts } from "./shortcuts.js";
import { showKinds, showLengths, showSourceBar } from "./source-bar.js";
import { decodeSource, download, queriesOf, routeOf } from "./source.js";
import { Takes } from "./takes.js";
import { onThemeChange } from "./theme.js";
import { Timeline } from "./timeline.js";
import { showToolbar, startToolbar } from "./toolbar.js";
import { ViewHistory } from "./view-history.js";
import { listsThreads, THREADS_KIND } from "./view.js";

/** @import { Kind, Query, Status } from "./server.js" */
/** @import { Source } from "./source.js" */
/** @import { ChangeView, View } from "./view.js" */

const FIRST_RANGE_SECONDS = 60;
const POLL_MS = 2000;

/** @type {Status} */
let status;
/** The take that `source` holds or is being read from. */
let loadedId = 0;
/** @type {Source | null} */
let source = null;
/** @type {{ source: Source, view: View, takeId: number } | null} */
let lastShown = null;
let hasFailed = false;
/** @type {Set<string>} Those that the page selected by itself, as JSON. */
const defaultRanges = new Set();

const place = new ViewHistory(() => status && show());
/** @type {ChangeView} */
const change = (changes) => place.change(changes);
const program = new Program(showWarnings);
const takes = new Takes();
const results = new Results(change);
const timeline = new Timeline((role, range) => {
  timeline.role = "range";
  change({ [role]: range, seconds: 0, zoom: role === "range" ? [] : place.view.zoom });
});

function currentKind() {
  return status.profiles.find((kind) => kind.route === place.view.kind) ?? status.profiles[0];
}

/** The range, if the reader chose it and it is still held. */
function chosenRange() {
  const { range, baseline } = place.view;
  const isChosen = baseline || !defaultRanges.has(JSON.stringify(range));
  return isChosen && range && range.to > timeline.held.from ? range : null;
}

/**
 * A chosen range stays from tab to tab. With none, each kind opens on its own idea of the present.
 * @param {string} route
 * @param {Partial<View>} [changes]
 */
function chooseKind(route, changes) {
  const fresh = { seconds: 0, atEnd: false, sampleType: "", filters: new Map(), zoom: [] };
  // In the list of threads, a search hides all else.
  const search = [route, place.view.kind].includes(THREADS_KIND) ? "" : place.view.search;
  place.reload({ kind: route, range: chosenRange(), search, ...fresh, ...changes });
}

/** Brings the view into line with what the program offers. */
function settleView() {
  const kind = currentKind();
  let range = hasHistory(status) ? place.view.range : null;
  if (!range && hasHistory(status) && !canSnapshot(kind)) {
    range = timeline.latest(FIRST_RANGE_SECONDS);
    defaultRanges.add(JSON.stringify(range));
  }
  const changes = { kind: kind.route, range, baseline: range && place.view.baseline };
  // What was kept stays as it was, whatever has become of the program.
  place.amend(takes.get(place.takeId) ? {} : changes, place.takeId === loadedId);
  return kind;
}

function show() {
  const kind = settleView();
  const { view, takeId } = place;
  if (takeId !== loadedId) void load(kind);
  showKinds(status, view, chooseKind);
  showSourceBar(status, kind, view, source, timeline.role === "baseline");
  timeline.show(view.seconds ? { range: null, baseline: null } : view);
  if (source) lastShown = { source, view, takeId };
  find("download", HTMLButtonElement).disabled = !lastShown || !(source || hasFailed);
  find("download-baseline", HTMLElement).hidden = !source?.baseline || !view.baseline;
  showWarnings();
  if (!source) return showToolbar(view, false);
  const run = () => chooseKind(THREADS_KIND, { range: null, graph: false });
  results.show(source, view, hasLiveThreads(status) ? [{ label: "Show the threads", run }] : []);
}

function showWarnings() {
  program.showWarnings([], listsThreads(place.view) && Boolean(source?.dump?.deadlocks.length));
}

/** @param {unknown} error */
function explainFailure(error) {
  const actions = [{ label: "Try again", run: () => place.reload({}) }];
  const last = lastShown;
  if (last) actions.push({ label: "Show the last profile", run: () => place.revisit(last) });
  showNotice("The profile could not be loaded", messageOf(error), ...actions);
  hasFailed = true;
}

/** @param {Kind} kind */
async function load(kind) {
  const { view, order } = place;
  const id = (loadedId = place.takeId);
  source = null;
  hasFailed = false;
  results.clear();
  const start = () => (view.seconds ? place.reload({}) : record());
  // An earlier run may have had a kind that is off now.
  const isOfEarlierRun = Boolean(view.range && !view.seconds && program.wasAnotherRun(view.range));
  const offered = { ...kind, on: kind.on || isOfEarlierRun };
  if (!takes.get(id) && explainIdle(status, offered, view, Boolean(order), start)) return;
  const queries = queriesOf(view, hasLiveThreads(status)).map((query) => ({ ...query, ...order }));
  const route = routeOf(view);
  const take = takes.get(id) ?? takes.begin(id, `${status.name}-${route}`, route, queries);
  if (take.isPending && take.seconds) showRecording(take.seconds, take.startMs, cancelRecording);
  else showLoading();
  try {
    const decoded = await decodeSource(take);
    const spansRuns = Boolean(
      view.range && !view.seconds && timeline.runsIn(view.range).length > 1,
    );
    if (id === loadedId) source = { ...decoded, spansRuns };
  } catch (error) {
    if (id === loadedId) explainFailure(error);
  }
  if (id === loadedId) show();
}

/** @param {Query} [extra] */
function record(extra) {
  timeline.role = "range";
  place.reload({ seconds: Number(find("seconds", HTMLSelectElement).value), zoom: [] }, extra);
}

/** @param {Query} [extra] */
function takeSnapshot(extra) {
  timeline.role = "range";
  place.reload({ seconds: 0, range: null, baseline: null }, extra);
}

function cancelRecording() {
  takes.forget(place.takeId);
  change({ seconds: 0 });
}

function toggleComparison() {
  const begins = !place.view.baseline && timeline.role === "range";
  timeline.role = begins ? "baseline" : "range";
  if (begins) find("timeline", HTMLElement).focus();
  change({ baseline: null });
}

/** Undoes the innermost thing in progress. */
function escape() {
  if (place.view.seconds && !source) cancelRecording();
  else if (timeline.role === "baseline") toggleComparison();
  else change(place.view.zoom.length > 0 ? { zoom: [] } : { search: "" });
}

/** Moves on to the new run, unless the reader chose a range that is still held. Back undoes it. */
function followRestart() {
  if (chosenRange() && !place.view.seconds) return show();
  const filters = new Map([...place.view.filters].filter(([key]) => key !== "pid"));
  place.reload({ range: null, baseline: null, seconds: 0, filters, zoom: [] });
}

async function refresh() {
  const { hasChanged, hasRestarted } = await program.refresh();
  document.body.classList.toggle("waiting", !program.status);
  if (!program.status) {
    const retry = { label: "Try again", run: refresh };
    return showNotice("Waiting for the program", program.failure, retry);
  }
  if (!status) wireControls();
  status = program.status;
  showWarnings();
  if (program.usage) timeline.setUsage(program.usage, hasRestarted);
  showLengths(timeline.held);
  const awaitsHistory = !place.view.range && hasHistory(status) && !canSnapshot(currentKind());
  if (hasRestarted && !takes.get(place.takeId)?.isPending) followRestart();
  else if (hasChanged || (awaitsHistory && !source)) show();
}

/** @param {number} seconds */
async function showLatest(seconds) {
  await refresh();
  timeline.showLatest(seconds);
  const range = timeline.latest(seconds);
  defaultRanges.delete(JSON.stringify(range));
  change({ range, seconds: 0, zoom: [] });
}

function downloadShown() {
  if (!lastShown) return;
  const { profile, dump, name } = lastShown.source;
  if (dump && listsThreads(lastShown.view)) download({ ...profile, file: dump.file }, name, "txt");
  else download(profile, name);
}

function wireControls() {
  const actions = {
    compare: toggleComparison,
    swap: () => change({ range: place.view.baseline, baseline: place.view.range }),
    record: () => record(),
    snapshot: () => takeSnapshot(),
    signal: () => (canSnapshot(currentKind()) ? takeSnapshot : record)({ signal: 1 }),
    "heap-change": () => change({ atEnd: false }),
    "heap-end": () => change({ atEnd: true }),
    download: downloadShown,
    "download-baseline": () =>
      source?.baseline && download(source.baseline, `${source.name}-baseline`),
  };
  for (const [id, action] of Object.entries(actions)) find(id, HTMLElement).onclick = action;
  for (const button of find("lengths", HTMLElement).querySelectorAll("button"))
    button.onclick = () => showLatest(Number(button.dataset.seconds));
  startToolbar(() => place.view, change);
  startShortcuts(escape);
  onThemeChange(show);
}

startHeader();
showLoading();
await refresh();
poll(refresh, POLL_MS);
