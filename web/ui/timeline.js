// The timeline as a control: selecting ranges of the history by pointer or keys, and magnifying
// it. Every instant is the server's; the browser's clock plays no part.

import { clamp } from "./canvas.js";
import { find, make } from "./dom.js";
import { formatClock, formatRange, NS_PER_SECOND } from "./format.js";
import { AXIS_WIDTH, paintTimeline } from "./timeline-paint.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Usage } from "./server.js" */
/** @import { Range } from "./view.js" */

/** @typedef {"range" | "baseline"} Role */

const MIN_SHOWN_SECONDS = 30;
const MAGNIFY_STEP = 1.5;
const WHEEL_PIXELS_PER_STEP = 120;
const KEY_STEPS_ACROSS = 300;

export class Timeline {
  #canvas = find("timeline", HTMLCanvasElement);
  /** @type {Usage} */
  #usage = { start: 0, cpu_ns: [] };
  /** @type {Record<Role, Range | null>} */
  #selected = { range: null, baseline: null };
  /** @type {{ role: Role, range: Range } | null} A selection in the making. */
  #draft = null;
  /** @type {number | null} The second at which a drag began. */
  #anchor = null;
  /** @type {Range | null} Null shows all the history, and follows it. */
  #magnified = null;
  /** @type {Role} What a plain drag selects. */
  role = "range";
  #onSelect;

  /** @param {(role: Role, range: Range) => void} onSelect */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => this.#beginDrag(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", () => this.#anchor !== null && this.#commit());
    canvas.addEventListener("pointercancel", () => this.#setDraft(null));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("blur", () => this.#setDraft(null));
    canvas.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.#magnify(-event.deltaY / WHEEL_PIXELS_PER_STEP, this.#secondAt(event));
      },
      { passive: false },
    );
    new ResizeObserver(() => this.#paint()).observe(canvas);
  }

  /** @returns {Range} */
  get held() {
    const { start, cpu_ns } = this.#usage;
    return { from: start, to: start + cpu_ns.length };
  }

  /**
   * The newest seconds held, or null if there are none yet.
   * @param {number} seconds
   * @returns {Range | null}
   */
  latest(seconds) {
    const { from, to } = this.held;
    return from < to ? { from: Math.max(from, to - seconds), to } : null;
  }

  /** @param {Usage} usage */
  setUsage(usage) {
    // The plot must not slide under a drag.
    if (this.#anchor !== null) return;
    this.#usage = usage;
    this.#paint();
  }

  /** @param {Record<Role, Range | null>} selected */
  show(selected) {
    this.#selected = selected;
    this.#paint();
  }

  /** @returns {Range} */
  get #shown() {
    const { from, to } = this.held;
    return this.#magnified ?? { from: Math.min(from, to - MIN_SHOWN_SECONDS), to };
  }

  #paint() {
    const draft = this.#draft && { [this.#draft.role]: this.#draft.range };
    paintTimeline(this.#canvas, this.#usage, this.#shown, { ...this.#selected, ...draft });
    Object.assign(this.#canvas.dataset, this.#shown);
  }

  /**
   * The nearest second that is held.
   * @param {MouseEvent} event
   */
  #secondAt({ offsetX }) {
    const { from, to } = this.#shown;
    const part = clamp((offsetX - AXIS_WIDTH) / (this.#canvas.clientWidth - AXIS_WIDTH), 0, 1);
    return clamp(Math.floor(from + part * (to - from)), this.held.from, this.held.to - 1);
  }

  /** @param {{ role: Role, range: Range } | null} draft */
  #setDraft(draft) {
    this.#draft = draft;
    if (!draft) {
      this.#anchor = null;
      hideTooltip();
    }
    this.#paint();
  }

  #commit() {
    const draft = this.#draft;
    this.#setDraft(null);
    if (draft) this.#onSelect(draft.role, draft.range);
  }

  /** @param {PointerEvent} event */
  #beginDrag(event) {
    if (event.button !== 0 || !this.latest(1)) return;
    this.#canvas.setPointerCapture(event.pointerId);
    const from = (this.#anchor = this.#secondAt(event));
    const role = event.shiftKey && this.#selected.range ? "baseline" : this.role;
    this.#setDraft({ role, range: { from, to: from + 1 } });
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (!this.latest(1)) return;
    const second = this.#secondAt(event);
    const percent = (100 * this.#usage.cpu_ns[second - this.#usage.start]) / NS_PER_SECOND;
    let words = `${formatClock(second)} · ${percent.toFixed(0)}% of a core`;
    if (this.#anchor !== null && this.#draft) {
      const range = {
        from: Math.min(this.#anchor, second),
        to: Math.max(this.#anchor, second) + 1,
      };
      this.#setDraft({ role: this.#draft.role, range });
      words = formatRange(range);
    }
    showTooltip([make("p", {}, words)], event.clientX, event.clientY);
  }

  /**
   * @param {number} steps negative to show more
   * @param {number} pivot the second that stays in place
   */
  #magnify(steps, pivot) {
    const { held } = this;
    const { from, to } = this.#shown;
    const length = Math.max(MIN_SHOWN_SECONDS, Math.round((to - from) / MAGNIFY_STEP ** steps));
    const left = Math.round(pivot - ((pivot - from) * length) / (to - from));
    const start = clamp(left, held.from, held.to - length);
    this.#magnified = length < held.to - held.from ? { from: start, to: start + length } : null;
    this.#paint();
  }

  /**
   * @param {Range} range
   * @param {number} direction -1 or 1
   * @param {boolean} resizes moves only the end
   */
  #nudge({ from, to }, direction, resizes) {
    const { held } = this;
    const step = direction * Math.ceil((this.#shown.to - this.#shown.from) / KEY_STEPS_ACROSS);
    const length = clamp(to - from + (resizes ? step : 0), 1, held.to - held.from);
    const start = clamp(from + (resizes ? 0 : step), held.from, held.to - length);
    const range = { from: start, to: start + length };
    this.#setDraft({ role: this.role, range });
    const { left, bottom } = this.#canvas.getBoundingClientRect();
    showTooltip([make("p", {}, `${formatRange(range)} · Enter to select`)], left, bottom);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key } = event;
    const range =
      this.#draft?.range ?? this.#selected[this.role] ?? this.#selected.range ?? this.latest(1);
    if (!range || event.altKey || event.ctrlKey || event.metaKey) return;
    if (key === "ArrowLeft") this.#nudge(range, -1, event.shiftKey);
    else if (key === "ArrowRight") this.#nudge(range, 1, event.shiftKey);
    else if (key === "+" || key === "=") this.#magnify(1, (range.from + range.to) / 2);
    else if (key === "-") this.#magnify(-1, (range.from + range.to) / 2);
    else if (key === "Enter") this.#commit();
    else if (key === "Escape" && this.#draft) this.#setDraft(null);
    else return;
    event.preventDefault();
  }
}
