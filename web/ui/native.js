// Hides the native frames of a profile that also has a runtime's, such as Python's or Go's.

import { internFunc } from "./profile.js";

/** @import { Frame, Profile } from "./profile.js" */
/** @import { Stack } from "./stacks.js" */

export const NATIVE_MARKER = "[native]";

/** @type {Frame} */
const NATIVE_FRAME = {
  func: internFunc(NATIVE_MARKER, ""),
  file: "",
  line: 0,
  inlined: false,
  isNative: false,
};

/** @param {Frame} frame */
const isRuntimes = ({ isNative, func }) => !isNative && func.module !== "";

/** @param {Profile} profile */
export function isMixed({ samples }) {
  return (
    samples.some(({ frames }) => frames.some(isRuntimes)) &&
    samples.some(({ frames }) => frames.some((frame) => frame.isNative))
  );
}

/**
 * A hidden function's value goes to its nearest caller that is shown, so totals stay the same.
 * @param {Stack} stack
 * @returns {Stack}
 */
export function withoutNative(stack) {
  const frames = stack.frames.filter((frame) => !frame.isNative);
  if (frames.length < stack.frames.length && !frames.some(isRuntimes)) frames.push(NATIVE_FRAME);
  return { ...stack, frames };
}
