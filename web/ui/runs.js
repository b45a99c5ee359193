// Words for how a run of the program ended.

import { formatInstant } from "./format.js";

/** @import { Run } from "./server.js" */

/** By number, from 1, on x86-64 and AArch64. */
const SIGNALS =
  "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS".split(
    " ",
  );
/** The signals by which a program is asked to end. */
const POLITE_SIGNALS = ["SIGHUP", "SIGINT", "SIGTERM"];

/** @param {Run} run */
function signalOf({ signal = 0 }) {
  return SIGNALS[signal - 1] ? `SIG${SIGNALS[signal - 1]}` : `signal ${signal}`;
}

/** @param {Run} run */
export function isRunning({ ending }) {
  return ending === "running";
}

/** @param {Run} run */
export function hasFailed(run) {
  if (run.ending === "signalled") return !POLITE_SIGNALS.includes(signalOf(run));
  return run.ending === "oom-killed" || Boolean(run.status);
}

/** @param {Run} run */
export function endingOf(run) {
  if (run.ending === "exited") return `exited with status ${run.status}`;
  if (run.ending === "signalled") return `killed by ${signalOf(run)}`;
  if (run.ending === "oom-killed") return "killed for lack of memory";
  return run.ending === "left" ? "no longer followed" : run.ending;
}

/** @param {Run} run */
export function describeRun(run) {
  const end = isRunning(run) ? "" : `, ${endingOf(run)} at ${formatInstant(run.end, run.start)}`;
  return `pid ${run.pid}, started at ${formatInstant(run.start)}${end}`;
}
