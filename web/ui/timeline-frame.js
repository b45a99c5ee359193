// Which part of the history the timeline shows. At the newest end, it follows the present.

import { clamp } from "./canvas.js";

/** @import { Range } from "./view.js" */

const FIRST_SECONDS = 15 * 60;
const MIN_SECONDS = 30;

export class TimelineFrame {
  #length = FIRST_SECONDS;
  /** Infinite while it follows the present. */
  #end = Infinity;
  #history;

  /** @param {{ known: Range }} history */
  constructor(history) {
    this.#history = history;
  }

  /** @returns {Range} */
  get shown() {
    const { known } = this.#history;
    const length = Math.max(MIN_SECONDS, Math.min(this.#length, known.to - known.from));
    const to = Math.min(known.to, Math.max(this.#end, known.from + length));
    return { from: to - length, to };
  }

  get canWiden() {
    const { known } = this.#history;
    return this.shown.from > known.from || this.shown.to < known.to;
  }

  get canMagnify() {
    return this.shown.to - this.shown.from > MIN_SECONDS;
  }

  /**
   * @param {number} from
   * @param {number} length
   */
  #place(from, length) {
    const { known } = this.#history;
    const showsAll = length >= known.to - known.from;
    this.#length = showsAll ? Math.max(length, FIRST_SECONDS) : length;
    this.#end = showsAll || from + length >= known.to ? Infinity : from + length;
  }

  /** @param {number} seconds the least to show, up to the present */
  showLatest(seconds) {
    this.#length = Math.max(FIRST_SECONDS, seconds);
    this.#end = Infinity;
  }

  /**
   * Moves or widens until a range is in sight.
   * @param {Range} range
   */
  reveal({ from, to }) {
    const { shown } = this;
    if (from >= shown.from && to <= shown.to) return;
    const length = Math.max(shown.to - shown.from, to - from);
    const margin = Math.floor((length - (to - from)) / 2);
    this.#place(from - margin, length);
  }

  /** @param {number} part of the width; negative to go back */
  slide(part) {
    const { from, to } = this.shown;
    this.#place(Math.round(from + part * (to - from)), to - from);
  }

  /**
   * @param {number} factor below 1 to show more
   * @param {number} pivot the second that stays in place
   * @param {Range} [shown] what the factor applies to
   */
  magnify(factor, pivot, { from, to } = this.shown) {
    const length = Math.max(MIN_SECONDS, Math.round((to - from) / factor));
    const part = clamp((pivot - from) / (to - from), 0, 1);
    this.#place(Math.round(from + part * (to - from - length)), length);
  }
}
