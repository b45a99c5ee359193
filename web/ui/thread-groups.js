// Gathers threads that are doing the same thing, and puts the telling ones first.

import { placeOf } from "./neighbors.js";

/** @import { Profile } from "./profile.js" */
/** @import { Thread } from "./thread-dump.js" */

/**
 * The past has no dump, only samples. Each becomes a thread with no id.
 * @param {Profile} profile
 * @param {number} typeIndex
 * @returns {Thread[]}
 */
export function threadsOf({ samples }, typeIndex) {
  return samples
    .filter(({ values }) => values[typeIndex] > 0)
    .map(({ labels, values, frames }) => ({
      id: 0,
      labels,
      amount: values[typeIndex],
      frames: frames.toReversed().map((frame) => ({
        name: frame.func.name,
        place: placeOf(frame) || frame.func.module,
        inlined: frame.inlined,
      })),
    }));
}

/** @param {Thread[]} group */
export const amountOf = (group) => group.reduce((sum, { amount }) => sum + amount, 0);

/**
 * A thread that holds an awaited mutex stands alone. Deadlocks come first, then such holders, their
 * waiters, threads that are running, and the rest.
 * @param {Thread[]} threads
 * @param {Set<Thread | undefined>} holders
 * @returns {Thread[][]}
 */
export function groupThreads(threads, holders) {
  /** @type {Map<unknown, Thread[]>} */
  const groups = new Map();
  for (const thread of threads) {
    const { labels, mutex, holderId, frames } = thread;
    const others = [...labels].filter(([key]) => key !== "thread");
    const key = holders.has(thread) ? thread : JSON.stringify([others, mutex, holderId, frames]);
    const group = groups.get(key) ?? [];
    group.push(thread);
    groups.set(key, group);
  }
  /** @param {Thread} thread */
  const rankOf = (thread) => {
    const isRunning = thread.id !== 0 && thread.labels.get("state")?.startsWith("run");
    return [thread.isDeadlocked, holders.has(thread), thread.mutex, isRunning, true].findIndex(
      Boolean,
    );
  };
  return [...groups.values()]
    .map((group) => ({ group, rank: rankOf(group[0]), amount: amountOf(group) }))
    .sort((a, b) => a.rank - b.rank || b.amount - a.amount)
    .map(({ group }) => group);
}
