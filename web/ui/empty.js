// Says why there is nothing to fetch or to draw, and where to look instead.

import { canSnapshot, hasHistory, titleOf } from "./kinds.js";
import { showNotice } from "./notice.js";

/** @import { Action } from "./notice.js" */
/** @import { Analysis } from "./results.js" */
/** @import { Kind, Status } from "./server.js" */
/** @import { Source } from "./source.js" */
/** @import { ChangeView, View } from "./view.js" */

/**
 * Returns false, and says nothing, if the view has something to fetch.
 * @param {Status} status
 * @param {Kind} kind
 * @param {View} view
 * @param {boolean} isOrdered false after Back, which must not start a recording
 * @param {() => void} record
 */
export function explainIdle(status, kind, view, isOrdered, record) {
  if (!kind.on) {
    const remedy = kind.flag
      ? `Start the program with “pprofd run ${kind.flag}” to collect it.`
      : "";
    showNotice(`${titleOf(kind)} profiling ${status.past ? "was" : "is"} switched off`, remedy);
  } else if (view.seconds && !isOrdered) {
    showNotice("This recording was not kept", "", { label: "Record again", run: record });
  } else if (view.seconds || view.range || canSnapshot(kind)) {
    return false;
  } else if (hasHistory(status)) {
    showNotice("The history is just starting", "Its first second will be here in a moment.");
  } else {
    const why = "History is off (--history 0), so samples are taken only while you record.";
    showNotice("Nothing recorded yet", why, { label: "Start recording", run: record });
  }
  return true;
}

/**
 * @param {Source} source
 * @param {Analysis} analysis
 * @param {View} view
 * @param {ChangeView} change
 * @param {Action[]} toThreads leads to the threads, if there are any to show
 */
export function explainEmpty(
  { profile, isWindow, isMoment },
  { typeName },
  view,
  change,
  toThreads,
) {
  const when = isWindow ? "in this time" : "so far";
  if (view.filters.size > 0 && profile.samples.length > 0) {
    showNotice("Nothing passes the filters", "No sample has these labels.", {
      label: "Clear filters",
      run: () => change({ filters: new Map() }),
    });
  } else if (typeName === "contentions" || typeName === "delay") {
    const why =
      `No sampled wait has ended ${when}. A wait is counted only when it ends, ` +
      "so threads that are still waiting, as in a deadlock, are not here.";
    showNotice("No samples", why, ...toThreads);
  } else if (isMoment) {
    const why = typeName.startsWith("inuse_")
      ? "No sampled allocation was in use at that moment."
      : "A moment has only what was in use.";
    showNotice("No samples", why, {
      label: "Show what was allocated",
      run: () => change({ atEnd: false, sampleType: typeName.replace("inuse_", "alloc_") }),
    });
  } else if (typeName.startsWith("inuse_") && profile.samples.length > 0) {
    const why = isWindow
      ? "The sampled memory in use was the same at the end as at the start."
      : "Every sampled allocation has been freed.";
    showNotice("No samples", why, {
      label: "Show what was allocated",
      run: () => change({ sampleType: typeName.replace("inuse_", "alloc_") }),
    });
  } else if (typeName.startsWith("inuse_") && view.range && !view.seconds) {
    showNotice("No change", "No sampled allocation was made or freed in this time.", {
      label: "Show what was in use",
      run: () => change({ atEnd: true }),
    });
  } else if (/^(inuse|alloc)_/.test(typeName)) {
    showNotice("No samples", `No allocation was sampled ${when}. A few small ones may be missed.`);
  } else if (typeName === "threadcreate") {
    showNotice("No samples", `The profiler saw no thread start ${when}.`);
  } else {
    const advice = isWindow ? " Try a longer or a busier one." : "";
    showNotice("No samples", `Nothing was sampled ${when}.${advice}`, ...toThreads);
  }
}
