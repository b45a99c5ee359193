// Shows where the profile comes from: the tabs of kinds, and the bar above the timeline.

import { find, make, refill } from "./dom.js";
import { formatClock, formatRange, formatSeconds } from "./format.js";
import { canRecord, canSnapshot, distinctKinds, hasHistory, titleOf } from "./kinds.js";

/** @import { Kind, Status } from "./server.js" */
/** @import { Source } from "./source.js" */
/** @import { View } from "./view.js" */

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

/**
 * @param {Kind} kind
 * @param {View} view
 * @param {Source | null} source
 */
function describeSource(kind, view, source) {
  if (view.range && !view.seconds) return formatRange(view.range);
  if (!source) return "";
  const clock = formatClock(source.profile.unixSeconds);
  if (view.seconds) return `${formatSeconds(view.seconds)} recorded at ${clock}`;
  return kind.cumulative ? `From the start until ${clock}` : `Snapshot at ${clock}`;
}

/**
 * @param {Kind} kind
 * @param {Status} status
 * @param {boolean} awaitsBaseline
 */
function hintFor(kind, status, awaitsBaseline) {
  if (awaitsBaseline) return "Now drag across the range to compare with.";
  return hasHistory(kind, status)
    ? "Drag across a spike. Shift-drag to compare."
    : kind.description;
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
    hint: hintFor(kind, status, awaitsBaseline),
  };
  for (const [id, text] of Object.entries(words)) find(id, HTMLElement).textContent = text;
  const visible = {
    timeline: hasHistory(kind, status),
    "history-controls": hasHistory(kind, status),
    "record-controls": kind.on && canRecord(kind),
    snapshot: kind.on && canSnapshot(kind),
    swap: Boolean(baseline),
  };
  for (const [id, isVisible] of Object.entries(visible)) find(id, HTMLElement).hidden = !isVisible;
  const compare = find("compare", HTMLButtonElement);
  compare.ariaPressed = String(awaitsBaseline || Boolean(baseline));
  compare.disabled = !view.range || view.seconds > 0;
  find("hint", HTMLElement).classList.toggle("urgent", awaitsBaseline);
}
