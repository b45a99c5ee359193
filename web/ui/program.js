// Follows the program behind an open page, which may deadlock, stop, end or start again.

import { find, make } from "./dom.js";
import { formatInstant } from "./format.js";
import { showProgram } from "./header.js";
import { hasLiveThreads } from "./kinds.js";
import { endingOf, hasFailed, isRunning } from "./runs.js";
import { fetchStatus, fetchUsage, messageOf, request, routeUrl } from "./server.js";
import { describeThread, readDump } from "./thread-dump.js";
import { THREADS_KIND } from "./view.js";

/** @import { Run, Status, Usage } from "./server.js" */
/** @import { Thread } from "./thread-dump.js" */

const DEADLOCK_CHECK_MS = 10_000;
const MAX_DEADLOCKED_NAMES = 4;
/** What is asked for again and again. A history in memory may be a day long. */
const RECENT = "-15m";

/** @param {Status} status */
const settingsOf = (status) => JSON.stringify({ ...status, counters: null });

/** @param {Run} run */
const outcomeOf = (run) => `${endingOf(run)} at ${formatInstant(run.end)}`;

export class Program {
  /** @type {Status | undefined} The last that was heard. */
  status;
  /** @type {Usage | undefined} */
  usage;
  /** Why the last refresh failed, if it did. */
  failure = "";
  #news = { text: "", isBad: false };
  /** @type {Thread[]} */
  #deadlocked = [];
  #deadlockCheckMs = -Infinity;
  /** @type {Promise<{ hasChanged: boolean, hasRestarted: boolean }> | null} */
  #refreshing = null;
  #onWarning;

  /** @param {() => void} onWarning is called when the warnings change between refreshes */
  constructor(onWarning) {
    this.#onWarning = onWarning;
  }

  /** Calls that overlap share one answer, so that an older one never replaces a newer. */
  refresh() {
    return (this.#refreshing ??= this.#ask().finally(() => (this.#refreshing = null)));
  }

  async #ask() {
    const before = this.status;
    const runBefore = this.usage?.runs.at(-1);
    const hadFailed = Boolean(this.failure);
    let status, usage;
    try {
      status = await fetchStatus();
      // A file has no timeline, and a store gives its last minutes unasked.
      if (!status.past) usage = await fetchUsage({ from: RECENT });
      else if (status.history_seconds > 0) usage = await fetchUsage({});
    } catch (error) {
      this.failure = messageOf(error);
      return { hasChanged: !hadFailed, hasRestarted: false };
    }
    Object.assign(this, { status, usage, failure: "" });
    showProgram(status);
    // In a container, each run has the same pid.
    const run = usage?.runs.at(-1);
    const beganSince = Boolean(run && runBefore && run.start > runBefore.end);
    const hasRestarted = Boolean(before && (status.pid !== before.pid || beganSince));
    this.#tell(status, hasRestarted ? before : undefined);
    if (hasRestarted || status.past) [this.#deadlocked, this.#deadlockCheckMs] = [[], -Infinity];
    if (hasLiveThreads(status)) void this.#checkForDeadlock();
    const isNew = !before || settingsOf(before) !== settingsOf(status);
    return { hasChanged: isNew || hadFailed || hasRestarted, hasRestarted };
  }

  /**
   * @param {Status} status
   * @param {Status | undefined} old as it was before a restart
   */
  #tell({ name, pid, past }, old) {
    const [last, previous] = this.usage?.runs.toReversed() ?? [];
    if (past && last && !isRunning(last)) {
      this.#news = {
        text: `${name}, pid ${last.pid}: ${outcomeOf(last)}.`,
        isBad: hasFailed(last),
      };
    } else if (old) {
      const hasEnded = previous?.pid === old.pid && !isRunning(previous);
      const text = `The program restarted: pid ${old.pid} is now ${name}, pid ${pid}.`;
      const outcome = hasEnded ? ` The last run: ${outcomeOf(previous)}.` : "";
      this.#news = { text: text + outcome, isBad: hasEnded && hasFailed(previous) };
    }
  }

  /**
   * Whether a range reaches back into an earlier run that is still held.
   * @param {import("./view.js").Range} range
   */
  wasAnotherRun({ from }) {
    const start = this.usage?.runs.at(-1)?.start ?? 0;
    return Math.max(from, this.usage?.oldest ?? 0) < start - 1;
  }

  async #checkForDeadlock() {
    if (performance.now() - this.#deadlockCheckMs < DEADLOCK_CHECK_MS) return;
    this.#deadlockCheckMs = performance.now();
    const pid = this.status?.pid;
    // If the profiler is out of reach, the next refresh says so.
    const dump = await request(THREADS_KIND, { debug: 2, stacks: 0 }).catch(() => null);
    const deadlocks = dump && readDump(await dump.text()).deadlocks;
    if (!deadlocks || pid !== this.status?.pid) return;
    this.#deadlocked = deadlocks.flat();
    this.#onWarning();
  }

  #deadlockWarning() {
    const names = this.#deadlocked.slice(0, MAX_DEADLOCKED_NAMES).map(describeThread);
    const rest = this.#deadlocked.length - names.length;
    const who = new Intl.ListFormat("en").format(rest > 0 ? [...names, `${rest} more`] : names);
    const link = make("a", { href: `${routeUrl("ui")}#kind=${THREADS_KIND}` }, "Show the threads");
    return make("li", { className: "bad" }, `Deadlock: ${who} cannot go on. `, link);
  }

  /**
   * @param {string[]} [others]
   * @param {boolean} [showsDeadlocks] whether the page has them on show already
   */
  showWarnings(others = [], showsDeadlocks = false) {
    const { text, isBad } = this.failure ? { text: this.failure, isBad: false } : this.#news;
    const items = [
      ...(text ? [make("li", { className: isBad ? "bad" : "" }, text)] : []),
      ...(this.#deadlocked.length > 0 && !this.failure && !showsDeadlocks
        ? [this.#deadlockWarning()]
        : []),
      ...others.filter(Boolean).map((warning) => make("li", {}, warning)),
    ];
    const list = find("warnings", HTMLElement);
    // A screen reader repeats whatever is replaced.
    if (list.textContent !== items.map((item) => item.textContent).join(""))
      list.replaceChildren(...items);
  }
}
