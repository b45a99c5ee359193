// Reads the text of `threads?debug=2`. No name in it has a tab or a line break.

/**
 * @typedef {object} ThreadFrame
 * @property {string} name
 * @property {string} place its source line or, failing that, its module
 * @property {boolean} inlined
 *
 * @typedef {object} Thread
 * @property {number} id 0 if it is not known
 * @property {Map<string, string>} labels with `thread`, `pid` and `state`, as in a profile
 * @property {number} amount its CPU time in nanoseconds, or a sample's value
 * @property {ThreadFrame[]} frames innermost first
 * @property {boolean} [isDeadlocked]
 * @property {string} [mutex] the address of the one that it awaits
 * @property {number} [holderId]
 * @property {Thread} [holder] if that thread is listed
 *
 * @typedef {{ threads: Thread[], deadlocks: Thread[][], comments: string[] }} Dump
 */

import { NS_PER_SECOND } from "./format.js";

const HEADING = /^thread (\d+) "(.*)"(?: \[([^"]*)\])?, pid (-?\d+), CPU time ([\d.]+) s$/s;
const WAIT = /^waits for mutex (\w+)(?:, held by thread (\d+))?/;
const LABEL = /^label (.*?)=(.*)$/s;
const DEADLOCKED = ", deadlocked";
const INLINED = " (inlined)";

/**
 * @param {string} text
 * @param {string} suffix
 */
const without = (text, suffix) => (text.endsWith(suffix) ? text.slice(0, -suffix.length) : text);

/**
 * @param {RegExpExecArray} heading
 * @param {string[]} lines those that follow it
 */
function readThread([, id, name, state = "", pid, seconds], lines) {
  const labels = new Map(Object.entries({ thread: name, pid, state: without(state, DEADLOCKED) }));
  /** @type {Thread} */
  const thread = { id: Number(id), labels, amount: Number(seconds) * NS_PER_SECOND, frames: [] };
  thread.isDeadlocked = state.endsWith(DEADLOCKED);
  for (const line of lines) {
    const [label, wait] = [LABEL.exec(line), WAIT.exec(line)];
    const [, , func, place = ""] = line.split("\t");
    if (func)
      thread.frames.push({ name: without(func, INLINED), place, inlined: func.endsWith(INLINED) });
    else if (label && !labels.has(label[1])) labels.set(label[1], label[2]);
    else if (wait) [thread.mutex, thread.holderId] = [wait[1], Number(wait[2] ?? 0)];
  }
  return thread;
}

/**
 * Processes in different pid namespaces may use the same ids, so a thread's own comes first.
 * @param {Thread[]} threads
 */
function findHolders(threads) {
  const keyOf = (/** @type {Thread} */ thread, id = thread.id) =>
    `${thread.labels.get("pid")}/${id}`;
  const inProcess = new Map(threads.map((thread) => [keyOf(thread), thread]));
  const anywhere = new Map(threads.map((thread) => [thread.id, thread]));
  for (const thread of threads) {
    const { holderId } = thread;
    if (holderId) thread.holder = inProcess.get(keyOf(thread, holderId)) ?? anywhere.get(holderId);
  }
}

/** @param {Thread[]} threads */
function findDeadlocks(threads) {
  const unseen = new Set(threads.filter((thread) => thread.isDeadlocked));
  const cycles = [];
  for (const first of unseen) {
    const cycle = [];
    /** @type {Thread | undefined} */
    let thread = first;
    for (; thread && unseen.delete(thread); thread = thread.holder) cycle.push(thread);
    cycles.push(cycle);
  }
  return cycles;
}

/**
 * @param {string} text
 * @returns {Dump}
 */
export function readDump(text) {
  const [opening, ...sections] = text.split("\n\n").map((section) => section.split("\n"));
  const comments = opening.filter((line) => line.startsWith("# ")).map((line) => line.slice(2));
  const threads = sections.flatMap(([first, ...lines]) => {
    const heading = HEADING.exec(first);
    return heading ? [readThread(heading, lines)] : [];
  });
  findHolders(threads);
  return { threads, deadlocks: findDeadlocks(threads), comments };
}

/** @param {Thread} thread */
export function describeThread({ id, labels }) {
  const name = labels.get("thread") || "unnamed";
  return id ? `${name} (${id})` : name;
}
