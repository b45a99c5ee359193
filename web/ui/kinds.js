// What the pages need to know about kinds of profile, beyond what the server says of them.

import { CPU_KIND, THREADS_KIND } from "./view.js";

/** @import { Kind, Status } from "./server.js" */

const TITLES = new Map([
  [CPU_KIND, "CPU"],
  ["wall", "Wall clock"],
  ["threadcreate", "Thread starts"],
  ["allocs", "Allocations"],
]);

/** @param {Kind} kind */
export function titleOf({ route }) {
  return TITLES.get(route) ?? route.charAt(0).toUpperCase() + route.slice(1);
}

/**
 * Leaves out `goroutine`, which is `threads` under the name that scrapers ask for.
 * @param {Status} status
 */
export function distinctKinds(status) {
  return status.profiles.filter((kind) => kind.route !== "goroutine");
}

/**
 * @param {Kind} kind
 * @param {Status} status
 */
export function canRecord(kind, status) {
  return !status.past && kind.on && (kind.windowed || kind.cumulative);
}

/** @param {Kind} kind */
export function canSnapshot(kind) {
  return kind.cumulative || !kind.windowed;
}

/** @param {Status} status */
export function hasHistory(status) {
  return status.history_seconds > 0;
}

/** @param {Status} status */
export function hasLiveThreads({ past, profiles }) {
  return !past && profiles.some((kind) => kind.route === THREADS_KIND && kind.on);
}
