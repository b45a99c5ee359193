// What the page holds of the timeline: its last minutes by the second, and as much of the rest as
// is on show, in longer steps.

import { NS_PER_SECOND } from "./format.js";
import { isRunning } from "./runs.js";
import { fetchUsage } from "./server.js";

/** @import { Run, Usage } from "./server.js" */
/** @import { Range } from "./view.js" */

/**
 * @typedef {object} Point
 * @property {number} from
 * @property {number} to
 * @property {number} cpu in cores
 * @property {number | null} waiting the mean number of threads
 * @property {number | null} memory the most bytes that were resident
 * @property {boolean} [isGone] was seen before a restart, and no profile of it can be had now
 */

/** A few for each pixel, so that a short spike still stands out. */
const MAX_POINTS = 3600;
/** Nothing is asked for while the wheel is still turning. */
const SETTLE_MS = 120;
const MAX_GONE_RUNS = 20;

/** @param {(number | null)[]} values */
function meanOf(values) {
  const known = values.filter((value) => value !== null);
  return known.length > 0 ? known.reduce((a, b) => a + b) / known.length : null;
}

/**
 * @param {Usage} usage
 * @param {Range} within
 * @param {number} [stride] how many of its steps make one point
 * @returns {Generator<Point>}
 */
function* pointsOf({ from, step, cpu_ns, waiting_ns, memory_bytes }, within, stride = 1) {
  const stepNs = step * NS_PER_SECOND;
  const end = Math.min(cpu_ns.length, Math.ceil((within.to - from) / step));
  for (let i = Math.max(0, Math.floor((within.from - from) / step)); i < end; i += stride) {
    const next = Math.min(i + stride, end);
    const waitingNs = meanOf(waiting_ns.slice(i, next));
    yield {
      from: Math.max(within.from, from + i * step),
      to: Math.min(within.to, from + next * step),
      cpu: (meanOf(cpu_ns.slice(i, next)) ?? 0) / stepNs,
      waiting: waitingNs === null ? null : waitingNs / stepNs,
      memory: Math.max(0, ...memory_bytes.slice(i, next)) || null,
    };
  }
}

export class UsageHistory {
  /** @type {Usage | undefined} */
  #recent;
  /** @type {(Usage & { asked: Range, askedStep: number }) | undefined} Of what is before that. */
  #older;
  /** @type {Usage[]} Runs that have ended with no store, oldest first. */
  #gone = [];
  #timer = 0;
  #isFetching = false;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /**
   * @param {Usage} usage
   * @param {boolean} hasRestarted
   */
  setRecent(usage, hasRestarted) {
    const before = this.#recent;
    if (hasRestarted) this.#older = undefined;
    if (hasRestarted && before && before.from < before.to && before.to <= usage.oldest) {
      const runs = before.runs.map((run) => (isRunning(run) ? { ...run, ending: "ended" } : run));
      this.#gone = [...this.#gone, { ...before, runs }].slice(-MAX_GONE_RUNS);
    }
    // The waits of the newest second are still being counted.
    const isCounting = usage.runs.some(isRunning);
    this.#recent = isCounting ? { ...usage, waiting_ns: usage.waiting_ns.slice(0, -1) } : usage;
  }

  /** @returns {Range} What profiles can be had of. */
  get held() {
    return { from: this.#recent?.oldest ?? 0, to: this.#recent?.to ?? 0 };
  }

  /** @returns {Range} What can be drawn. */
  get known() {
    const { from, to } = this.held;
    return { from: Math.min(from, this.#gone[0]?.from ?? from), to };
  }

  /**
   * Oldest first.
   * @param {Range} within
   */
  points({ from, to }) {
    const recent = this.#recent;
    if (!recent) return [];
    const before = { from, to: Math.min(to, recent.from) };
    const older = Math.max(from, recent.oldest) < before.to ? this.#older : undefined;
    const gone = this.#gone.flatMap((usage) => [...pointsOf(usage, before)]);
    return [
      ...gone.map((point) => ({ ...point, isGone: true })),
      ...(older ? pointsOf(older, before) : []),
      // Beside longer steps, single seconds would look like spikes.
      ...pointsOf(recent, { from, to }, older?.step),
    ];
  }

  /**
   * Oldest first.
   * @param {Range} within
   */
  runs({ from, to }) {
    /** @type {Map<string, Run>} */
    const runs = new Map();
    for (const usage of [...this.#gone, this.#older, this.#recent]) {
      for (const run of usage?.runs ?? []) {
        // A live run's start is worked out from the clock, and may differ a little each time.
        const key = isRunning(run) ? "running" : `${run.pid} ${run.start}`;
        if (isRunning(run) && usage !== this.#recent) continue;
        if (run.end > from && run.start < to) runs.set(key, run);
      }
    }
    return [...runs.values()].sort((a, b) => a.start - b.start);
  }

  /**
   * Fetches what is missing for a range to be drawn in detail.
   * @param {Range} shown
   */
  cover(shown) {
    clearTimeout(this.#timer);
    if (!this.#recent || this.#isFetching) return;
    const from = Math.max(shown.from, this.#recent.oldest);
    const to = Math.min(shown.to, this.#recent.from);
    const askedStep = Math.ceil((shown.to - shown.from) / MAX_POINTS);
    const older = this.#older;
    const isCovered = older && older.asked.from <= from && older.asked.to >= to;
    if (from >= to || (isCovered && older.askedStep < 2 * askedStep)) return;
    // The last minutes slide on, so some of them are taken too.
    const asked = { from, to: to < this.#recent.from ? to : Math.ceil((to + this.#recent.to) / 2) };
    this.#timer = setTimeout(() => this.#fetch(asked, askedStep), isCovered ? SETTLE_MS : 0);
  }

  /**
   * A failure is tried again when the page next hears from the profiler.
   * @param {Range} asked
   * @param {number} askedStep
   */
  async #fetch(asked, askedStep) {
    this.#isFetching = true;
    const usage = await fetchUsage({ ...asked, step: askedStep }).catch(() => null);
    this.#isFetching = false;
    if (!usage) return;
    this.#older = { ...usage, asked, askedStep };
    this.#onChange();
  }
}
