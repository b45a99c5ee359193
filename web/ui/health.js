// Reads the profiler's cost and health out of its counters.

import { formatCount, formatSeconds, formatShare, formatValue } from "./format.js";

/** @import { Status } from "./server.js" */
/** @typedef {(metric: string, label?: string) => number} Read */
/** @typedef {{ title: string, figure: string, detail: string }} Reading */

/** Now and then any program has a stack that cannot be had; warn only past this share. */
const NOTABLE_SHARE = 0.01;

/**
 * @param {Status} status
 * @returns {Read} adds up a metric's series, or those whose labels hold some text
 */
function readerOf({ counters }) {
  return (metric, label = "") =>
    Object.entries(counters)
      .filter(([series]) => series.split("{")[0] === `pprofd_${metric}` && series.includes(label))
      .reduce((sum, [, value]) => sum + value, 0);
}

/**
 * @param {Status} status
 * @returns {Reading[]}
 */
export function readingsOf(status) {
  const read = readerOf(status);
  const bytes = (/** @type {number} */ value) => formatValue(value, "bytes");
  const cpuSeconds = read("cpu_seconds_total");
  const samples = read("samples_total");
  const hasHistory = status.history_seconds > 0;
  return [
    {
      title: "Profiler’s threads",
      figure: formatSeconds(read("own_cpu_seconds_total")),
      detail: `of CPU, beside the program’s ${formatSeconds(cpuSeconds)}`,
    },
    {
      title: "Stored stacks",
      figure: bytes(read("store_bytes")),
      detail: `capped at ${bytes(read("store_limit_bytes"))}`,
    },
    {
      title: "History",
      figure: hasHistory ? formatSeconds(read("history_seconds")) : "Off",
      detail: hasHistory
        ? `of ${formatSeconds(status.history_seconds)}, in ${bytes(read("history_bytes"))}`
        : "samples only on request",
    },
    {
      title: "Samples",
      figure: formatValue(samples, "count"),
      detail: `at ${status.hz} a CPU-second`,
    },
    {
      title: "Unwound to the root",
      figure: samples
        ? formatShare(Math.max(0, samples - read("unwind_failures_total")), samples)
        : "–",
      detail: `${formatCount(read("unwind_failures_total"), "failure")}, ${formatValue(read("samples_lost_total"), "count")} lost`,
    },
    {
      title: "Threads",
      figure: formatValue(read("threads"), "count"),
      detail: `in ${formatCount(read("processes"), "process", "processes")}`,
    },
  ];
}

/**
 * Sentences about whatever makes profiles less than whole.
 * @param {Status} status
 */
export function warningsOf(status) {
  const read = readerOf(status);
  /** @type {string[]} */
  const warnings = [];
  /** @type {(part: number, whole: number, words: string) => void} */
  const warnOfShare = (part, whole, words) => {
    if (part > NOTABLE_SHARE * whole) warnings.push(`${formatShare(part, whole)} ${words}`);
  };
  /** @type {(count: number, words: string) => void} */
  const warnOfCount = (count, words) => {
    if (count > 0) warnings.push(`${words}: ${formatValue(count, "count")}.`);
  };
  const samples = read("samples_total");
  const cpuSeconds = read("cpu_seconds_total");
  warnOfShare(read("unwind_failures_total"), samples, "of stacks end early, at [unwind failed].");
  warnOfShare(
    read("stacks_truncated_total"),
    samples,
    "of stacks were too deep, and end at [truncated].",
  );
  warnOfShare(
    read("cpu_seconds_total", '"lost"'),
    cpuSeconds,
    "of CPU time has no stack, and shows as [lost].",
  );
  warnOfShare(
    read("cpu_seconds_total", '"unsampled"'),
    cpuSeconds,
    "of CPU time fell between samples, and shows as [unsampled].",
  );
  warnOfCount(read("threads_unsampled"), "Threads that cannot be sampled");
  warnOfCount(read("store_overflows_total"), "Stacks cut short because the store was full");
  warnOfCount(read("members_refused_total"), "Child processes that could not join");
  return warnings;
}
