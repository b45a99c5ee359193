// Shows where the profile comes from: the tabs of kinds, and the bar above the timeline.

import { find, make, refill } from "./dom.js";
import { formatInstant, formatRange, formatSeconds } from "./format.js";
import { canRecord, canSnapshot, distinctKinds, hasHistory, titleOf } from "./kinds.js";
import { HEAP_KIND } from "./view.js";

/** @import { Kind, Status } from "./server.js" */
/** @import { Source } from "./source.js" */
/** @import { Range, View } from "./view.js" */

const ALWAYS_OFFERED_SECONDS = 300;
const LENGTH_SLACK_SECONDS = 0.1;
/** How a comment says that sleeping threads were hidden, and that a signal would show them. */
const SIGNAL_ADVICE = "signal=1 shows them";

/**
 * @param {Status} status
 * @param {View} view
 * @param {(route: string) => void} onChoose
 */
export function showKinds(status, view, onChoose) {
  const tabs = distinctKinds(status).map((kind) =>
    make(
      "button",
      {
        className: kind.on ? "" : "off",
        title: kind.on ? kind.description : "Switched off",
        ariaCurrent: kind.route === view.kind ? "page" : null,
        onclick: () => onChoose(kind.route),
      },
      titleOf(kind),
    ),
  );
  refill(find("kinds", HTMLElement), tabs);
}

/** @param {Kind} kind */
const countsFromStart = (kind) => kind.cumulative && kind.route !== HEAP_KIND;

/**
 * @param {Kind} kind
 * @param {View} view
 * @param {Source | null} source
 */
function describeSource(kind, view, source) {
  if (view.range && !view.seconds) return formatRange(view.range);
  if (!source) return "";
  const clock = formatInstant(source.profile.unixSeconds);
  if (view.seconds) {
    const { durationSeconds } = source.profile;
    const isCutShort = durationSeconds > 0 && durationSeconds < view.seconds - LENGTH_SLACK_SECONDS;
    const part = isCutShort ? `${formatSeconds(durationSeconds)} of ` : "";
    return `${part}${formatSeconds(view.seconds)} recorded at ${clock}`;
  }
  return countsFromStart(kind) ? `From the start until ${clock}` : `Snapshot at ${clock}`;
}

/**
 * Offers a long range only if that much is held.
 * @param {Range} held
 */
export function showLengths({ from, to }) {
  for (const button of find("lengths", HTMLElement).querySelectorAll("button")) {
    const seconds = Number(button.dataset.seconds);
    button.hidden = seconds > ALWAYS_OFFERED_SECONDS && seconds < Infinity && seconds > to - from;
  }
}

/**
 * @param {Kind} kind
 * @param {Status} status
 * @param {View} view
 * @param {boolean} awaitsBaseline
 */
function hintFor(kind, status, view, awaitsBaseline) {
  if (awaitsBaseline) return "Now drag across the range to compare with.";
  if (!hasHistory(status)) return kind.description;
  if (view.baseline && !view.seconds) return "";
  return view.range || view.seconds
    ? "Drag across a spike. Shift-drag to compare."
    : "Drag across the timeline to look back.";
}

/**
 * @param {Kind} kind
 * @param {Status} status
 */
function snapshotLabel(kind, { past }) {
  if (countsFromStart(kind)) return past ? "Whole last run" : "Since the start";
  return past ? "Last moment" : "Now";
}

/**
 * @param {Status} status
 * @param {Kind} kind
 * @param {View} view
 * @param {Source | null} source
 * @param {boolean} awaitsBaseline
 */
export function showSourceBar(status, kind, view, source, awaitsBaseline) {
  const baseline = view.seconds ? null : view.baseline;
  const words = {
    "selection-label": describeSource(kind, view, source),
    "baseline-label": baseline ? formatRange(baseline) : "",
    hint: hintFor(kind, status, view, awaitsBaseline),
    snapshot: snapshotLabel(kind, status),
  };
  for (const [id, text] of Object.entries(words)) find(id, HTMLElement).textContent = text;
  const visible = {
    time: hasHistory(status),
    "history-controls": hasHistory(status),
    "heap-controls": kind.route === HEAP_KIND && Boolean(view.range) && !view.seconds,
    "record-controls": canRecord(kind, status),
    snapshot: kind.on && canSnapshot(kind) && (hasHistory(status) || !status.past),
    signal:
      !status.past &&
      Boolean(source?.profile.comments.some((text) => text.includes(SIGNAL_ADVICE))),
    swap: Boolean(baseline),
  };
  for (const [id, isVisible] of Object.entries(visible)) find(id, HTMLElement).hidden = !isVisible;
  const pressed = {
    compare: awaitsBaseline || Boolean(baseline),
    "heap-change": !view.atEnd,
    "heap-end": view.atEnd,
  };
  for (const [id, isPressed] of Object.entries(pressed))
    find(id, HTMLElement).ariaPressed = String(isPressed);
  find("compare", HTMLButtonElement).disabled = !view.range || view.seconds > 0;
  find("hint", HTMLElement).classList.toggle("urgent", awaitsBaseline);
}
