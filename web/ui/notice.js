// Words in place of the flame graph: while it loads or records, or when there is none to show.

import { find, make } from "./dom.js";
import { formatSeconds } from "./format.js";

/** @typedef {{ label: string, run: () => void }} Action */

const TICK_MS = 100;
const panel = find("notice", HTMLElement);
let progressTimer = 0;

/**
 * @param {string} title
 * @param {Node | string} body
 * @param {...Action} actions
 */
export function showNotice(title, body, ...actions) {
  clearInterval(progressTimer);
  panel.replaceChildren(make("h2", {}, title), make("p", {}, body));
  for (const { label, run } of actions)
    panel.append(make("button", { className: "button", onclick: () => run() }, label));
  panel.className = "";
  panel.hidden = false;
}

export function hideNotice() {
  clearInterval(progressTimer);
  panel.hidden = true;
}

/** Fades in late, so that a quick answer causes no flash. */
export function showLoading() {
  showNotice("Loading…", "");
  panel.className = "late";
}

/**
 * @param {number} seconds
 * @param {number} startMs by `performance.now`
 * @param {() => void} cancel
 */
export function showRecording(seconds, startMs, cancel) {
  const bar = make("progress", { max: seconds, value: 0, ariaLabel: "Recording" });
  const words = make("span", { ariaHidden: "true" }, `${formatSeconds(seconds)} left`);
  showNotice("Recording", make("span", {}, bar, words), { label: "Cancel", run: cancel });
  progressTimer = setInterval(() => {
    bar.value = (performance.now() - startMs) / 1000;
    const left = Math.ceil(seconds - bar.value);
    words.textContent = left > 0 ? `${left} s left` : "Naming functions…";
  }, TICK_MS);
}
