// Picks the stacks that a view shows from one or two profiles, and adds them up by function.

/** @import { Frame, Func, Profile, Sample } from "./profile.js" */

/**
 * @typedef {object} Stack
 * @property {Frame[]} frames root first
 * @property {number} value negative where a delta shrank
 * @property {number} baseline the value in the range compared with, scaled to the same duration
 *
 * @typedef {object} Amounts
 * @property {number} self
 * @property {number} total
 * @property {number} baselineSelf
 * @property {number} baselineTotal
 */

/**
 * A sample that lacks a label counts as having it empty.
 * @param {Pick<Sample, "labels">} sample
 * @param {Map<string, string>} filters
 */
export function passes(sample, filters) {
  for (const [key, value] of filters) if ((sample.labels.get(key) ?? "") !== value) return false;
  return true;
}

/**
 * @param {Profile} profile
 * @param {Profile | undefined} baseline has the same sample types
 * @param {number} typeIndex
 * @param {Map<string, string>} filters
 * @returns {Stack[]}
 */
export function selectStacks(profile, baseline, typeIndex, filters) {
  const scale = baseline?.durationSeconds ? profile.durationSeconds / baseline.durationSeconds : 1;
  /** @param {Sample[]} samples */
  const select = (samples) =>
    samples.filter((sample) => sample.values[typeIndex] && passes(sample, filters));
  return [
    ...select(profile.samples).map(({ frames, values }) => ({
      frames,
      value: values[typeIndex],
      baseline: 0,
    })),
    ...select(baseline?.samples ?? []).map(({ frames, values }) => ({
      frames,
      value: 0,
      baseline: values[typeIndex] * scale,
    })),
  ];
}

/**
 * The size that shares are taken of. Growth and shrinkage do not cancel out.
 * @param {Stack[]} stacks
 * @param {"value" | "baseline"} [side]
 */
export function magnitudeOf(stacks, side = "value") {
  return stacks.reduce((sum, stack) => sum + Math.abs(stack[side]), 0);
}

/**
 * A recursive function counts once in each stack.
 * @param {Stack[]} stacks
 * @returns {Map<Func, Amounts>}
 */
export function sumByFunction(stacks) {
  /** @type {Map<Func, Amounts & { lastStack: Stack | null }>} */
  const sums = new Map();
  for (const stack of stacks) {
    let sum;
    for (const { func } of stack.frames) {
      sum = sums.get(func);
      if (!sum) {
        sum = { self: 0, total: 0, baselineSelf: 0, baselineTotal: 0, lastStack: null };
        sums.set(func, sum);
      }
      if (sum.lastStack === stack) continue;
      sum.lastStack = stack;
      sum.total += stack.value;
      sum.baselineTotal += stack.baseline;
    }
    if (!sum) continue;
    sum.self += stack.value;
    sum.baselineSelf += stack.baseline;
  }
  return sums;
}
