// Adds up a function's callers, its callees and its source lines.

/** @import { Frame, Func } from "./profile.js" */
/** @import { Stack } from "./stacks.js" */

/** @typedef {{ value: number, baseline: number, lastStack?: Stack }} Sum */

/**
 * A stack counts once for each key, however often recursion repeats it.
 * @template Key
 * @param {Map<Key, Sum>} sums
 * @param {Key} key
 * @param {Stack} stack
 */
function add(sums, key, stack) {
  const sum = sums.get(key) ?? { value: 0, baseline: 0 };
  if (sum.lastStack === stack) return;
  sum.lastStack = stack;
  sum.value += stack.value;
  sum.baseline += stack.baseline;
  sums.set(key, sum);
}

/** @param {Pick<Frame, "file" | "line">} frame */
export function placeOf({ file, line }) {
  return line ? `${file}:${line}` : file;
}

/**
 * Among the callees, null stands for the function's own code.
 * @param {Set<Func>} funcs of one name
 * @param {Stack[]} stacks
 */
export function neighborsOf(funcs, stacks) {
  /** @type {Map<Func, Sum>} */
  const callers = new Map();
  /** @type {Map<Func | null, Sum>} */
  const callees = new Map();
  /** @type {Map<string, Sum>} */
  const lines = new Map();
  for (const stack of stacks) {
    const { frames } = stack;
    frames.forEach((frame, depth) => {
      if (!funcs.has(frame.func)) return;
      if (depth > 0) add(callers, frames[depth - 1].func, stack);
      add(callees, frames[depth + 1]?.func ?? null, stack);
      if (frame.file) add(lines, placeOf(frame), stack);
    });
  }
  return { callers, callees, lines };
}
