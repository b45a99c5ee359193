// The strip above the timeline's lanes, with a bar for each run that says how it ended.

import { clamp } from "./canvas.js";
import { find, make, refill } from "./dom.js";
import { describeRun, endingOf, hasFailed, isRunning } from "./runs.js";

/** @import { Run } from "./server.js" */
/** @import { Range } from "./view.js" */

/** Shorter runs are left out of the order of tabbing, since there may be a thousand. */
const MIN_TAB_STOP_PART = 0.02;

/**
 * @param {Run[]} runs
 * @param {Range} shown
 * @param {(run: Run, event: MouseEvent) => void} onChoose
 */
export function showRunStrip(runs, { from, to }, onChoose) {
  const partOf = (/** @type {number} */ second) => clamp((second - from) / (to - from), 0, 1);
  const bars = runs.map((run) => {
    const [left, right] = [partOf(run.start), partOf(run.end)];
    const words = describeRun(run);
    const endsInSight = !isRunning(run) && run.end <= to + 1;
    const bar = make(
      "button",
      { title: words, ariaLabel: words, onclick: (event) => onChoose(run, event) },
      make("span", {}, `pid ${run.pid}`),
      make("span", {}, endsInSight ? endingOf(run) : ""),
    );
    bar.tabIndex = right - left < MIN_TAB_STOP_PART ? -1 : 0;
    bar.classList.toggle("starts", run.start >= from - 1);
    bar.classList.toggle("ends", endsInSight);
    bar.classList.toggle("bad", endsInSight && hasFailed(run));
    Object.assign(bar.style, { right: `${100 * (1 - right)}%`, width: `${100 * (right - left)}%` });
    return bar;
  });
  refill(find("runs", HTMLElement), bars);
}
