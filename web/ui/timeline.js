// The timeline as a control: selecting ranges of the history by pointer or keys, and magnifying
// it. Every instant is the server's; the browser's clock plays no part.

import { clamp } from "./canvas.js";
import { find, make } from "./dom.js";
import { formatInstant, formatRange } from "./format.js";
import { LANES } from "./lanes.js";
import { showRunStrip } from "./run-strip.js";
import { describeRun } from "./runs.js";
import { TimelineFrame } from "./timeline-frame.js";
import { AXIS_WIDTH, paintTimeline } from "./timeline-paint.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { UsageHistory } from "./usage.js";

/** @import { Run, Usage } from "./server.js" */
/** @import { Range } from "./view.js" */

/** @typedef {"range" | "baseline"} Role */

const MAGNIFY_STEP = 1.5;
const BUTTON_MAGNIFY_STEP = 4;
const WHEEL_PIXELS_PER_STEP = 120;
const KEY_STEPS_ACROSS = 300;
/** How many steps each key moves the selection by. */
const KEY_STEPS = new Map([
  ["ArrowLeft", -1],
  ["ArrowRight", 1],
  ["PageUp", -30],
  ["PageDown", 30],
  ["Home", -Infinity],
  ["End", Infinity],
]);

export class Timeline {
  #canvas = find("timeline", HTMLCanvasElement);
  #history = new UsageHistory(() => this.#redraw());
  #frame = new TimelineFrame(this.#history);
  /** @type {Parameters<typeof paintTimeline>[1]} */
  #scene = { shown: this.#frame.shown, points: [], runs: [] };
  /** @type {Record<Role, Range | null>} */
  #selected = { range: null, baseline: null };
  /** @type {{ role: Role, range: Range } | null} A selection in the making. */
  #draft = null;
  /** @type {number | null} The second at which a drag began. */
  #anchor = null;
  /** @type {Role} What a plain drag selects. */
  role = "range";
  /** @type {Map<number, number>} Where each finger is, by its pointer's id. */
  #fingers = new Map();
  /** @type {{ spread: number, shown: Range, pivot: number } | null} As it was when it began. */
  #pinch = null;
  #onSelect;

  /** @param {(role: Role, range: Range) => void} onSelect */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => this.#beginDrag(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => {
      this.#lift(event);
      if (this.#anchor !== null) this.#commit();
    });
    canvas.addEventListener("pointercancel", (event) => {
      this.#lift(event);
      this.#setDraft(null);
    });
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("blur", () => this.#setDraft(null));
    canvas.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener("wheel", (event) => this.#turn(event), { passive: false });
    find("magnify", HTMLElement).onclick = () => this.#magnifySelection(BUTTON_MAGNIFY_STEP);
    find("widen", HTMLElement).onclick = () => this.#magnifySelection(1 / BUTTON_MAGNIFY_STEP);
    new ResizeObserver(() => this.#paint()).observe(canvas);
  }

  get held() {
    return this.#history.held;
  }

  /** @param {Range} range */
  runsIn(range) {
    return this.#history.runs(range);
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

  /**
   * @param {Usage} usage
   * @param {boolean} hasRestarted
   */
  setUsage(usage, hasRestarted) {
    // The plot must not slide under a drag.
    if (this.#anchor !== null && !hasRestarted) return;
    this.#history.setRecent(usage, hasRestarted);
    this.#redraw();
  }

  /** @param {Record<Role, Range | null>} selected */
  show(selected) {
    const { range } = selected;
    const before = this.#selected.range;
    this.#selected = selected;
    if (!range || (range.from === before?.from && range.to === before.to)) return this.#paint();
    this.#frame.reveal(range);
    this.#redraw();
  }

  /** @param {number} seconds the least to show, up to the present */
  showLatest(seconds) {
    this.#frame.showLatest(seconds);
    this.#redraw();
  }

  /** After a change of what is shown, or of what is known about it. */
  #redraw() {
    const { shown, canMagnify, canWiden } = this.#frame;
    this.#history.cover(shown);
    this.#scene = { shown, points: this.#history.points(shown), runs: this.#history.runs(shown) };
    showRunStrip(this.#scene.runs, shown, (run, event) => this.#selectRun(run, event));
    find("magnify", HTMLButtonElement).disabled = !canMagnify;
    find("widen", HTMLButtonElement).disabled = !canWiden;
    Object.assign(this.#canvas.dataset, shown);
    this.#paint();
  }

  #paint() {
    const draft = this.#draft && { [this.#draft.role]: this.#draft.range };
    paintTimeline(this.#canvas, this.#scene, { ...this.#selected, ...draft });
  }

  /**
   * The nearest second that is known.
   * @param {{ offsetX: number }} place
   */
  #secondAt({ offsetX }) {
    const { from, to } = this.#scene.shown;
    const { known } = this.#history;
    const part = clamp((offsetX - AXIS_WIDTH) / (this.#canvas.clientWidth - AXIS_WIDTH), 0, 1);
    return clamp(Math.floor(from + part * (to - from)), known.from, Math.min(to, known.to) - 1);
  }

  /** @param {MouseEvent} event */
  #roleOf({ shiftKey }) {
    return shiftKey && this.#selected.range ? "baseline" : this.role;
  }

  /**
   * Leaves out a second that it shares with another run, whose heap would count as its own.
   * @param {Run} run
   * @param {MouseEvent} event
   */
  #selectRun({ start, end }, event) {
    const { known } = this.#history;
    const whole = { from: Math.floor(start), to: Math.ceil(end) };
    const others = this.runsIn(whole);
    const first = others.some((run) => run.end <= start) ? Math.ceil(start) : whole.from;
    const last = others.some((run) => run.start >= end) ? Math.floor(end) : whole.to;
    const from = clamp(first, known.from, known.to - 1);
    this.#onSelect(this.#roleOf(event), { from, to: clamp(last, from + 1, known.to) });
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
    if (event.pointerType === "touch") this.#fingers.set(event.pointerId, event.offsetX);
    if (this.#fingers.size > 1) {
      const [first, second] = this.#fingers.values();
      const pivot = this.#secondAt({ offsetX: (first + second) / 2 });
      this.#pinch = { spread: this.#spread, shown: this.#scene.shown, pivot };
      return this.#setDraft(null);
    }
    const from = (this.#anchor = this.#secondAt(event));
    this.#setDraft({ role: this.#roleOf(event), range: { from, to: from + 1 } });
  }

  get #spread() {
    const [first, second] = this.#fingers.values();
    return Math.max(1, Math.abs(first - second));
  }

  /** @param {PointerEvent} event */
  #lift({ pointerId }) {
    this.#fingers.delete(pointerId);
    this.#pinch = null;
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (this.#fingers.has(event.pointerId)) this.#fingers.set(event.pointerId, event.offsetX);
    if (this.#pinch) {
      const { spread, pivot, shown } = this.#pinch;
      return this.#magnify(this.#spread / spread, pivot, shown);
    }
    if (!this.latest(1)) return;
    const second = this.#secondAt(event);
    const { bottom } = this.#canvas.getBoundingClientRect();
    if (this.#anchor === null || !this.#draft)
      return showTooltip(this.#describe(second), event.clientX, bottom);
    const range = { from: Math.min(this.#anchor, second), to: Math.max(this.#anchor, second) + 1 };
    this.#setDraft({ role: this.#draft.role, range });
    showTooltip([make("p", {}, formatRange(range))], event.clientX, bottom);
  }

  /** @param {number} second */
  #describe(second) {
    const { points, runs } = this.#scene;
    const point = points.find(({ from, to }) => from <= second && second < to);
    const run = runs.findLast(({ start, end }) => start < second + 1 && second < end);
    const rows = LANES.flatMap(({ id, title, format }) => {
      const value = point?.[id] ?? null;
      return value === null
        ? []
        : make("tr", {}, make("td", {}, title), make("td", {}, format(value)));
    });
    const when = point && point.to - point.from > 1 ? formatRange(point) : formatInstant(second);
    const remark = point?.isGone ? " · its profiles ended with it" : "";
    return [
      make("strong", {}, when),
      make("table", {}, ...rows),
      make("p", { className: "faint" }, run ? describeRun(run) + remark : ""),
    ];
  }

  /** @param {WheelEvent} event */
  #turn(event) {
    event.preventDefault();
    const { deltaX, deltaY, shiftKey } = event;
    if (!shiftKey && Math.abs(deltaY) >= Math.abs(deltaX))
      return this.#magnify(
        MAGNIFY_STEP ** (-deltaY / WHEEL_PIXELS_PER_STEP),
        this.#secondAt(event),
      );
    this.#frame.slide((deltaX || deltaY) / this.#canvas.clientWidth);
    this.#redraw();
  }

  /** @param {Parameters<TimelineFrame["magnify"]>} parameters */
  #magnify(...parameters) {
    this.#frame.magnify(...parameters);
    this.#redraw();
  }

  /**
   * Keeps the selection in sight, while it fits.
   * @param {number} factor
   */
  #magnifySelection(factor) {
    const { to } = this.#scene.shown;
    const range = this.#draft?.range ?? this.#selected.range ?? { from: to, to };
    this.#frame.magnify(factor, (range.from + range.to) / 2);
    const { shown } = this.#frame;
    if (range.to - range.from <= shown.to - shown.from) this.#frame.reveal(range);
    this.#redraw();
  }

  /**
   * @param {Range} range
   * @param {number} steps negative to go back
   * @param {boolean} resizes moves only the end
   */
  #nudge({ from, to }, steps, resizes) {
    const { held } = this;
    const { shown } = this.#scene;
    const step = steps * Math.ceil((shown.to - shown.from) / KEY_STEPS_ACROSS);
    const length = clamp(
      to - from + (resizes ? step : 0),
      1,
      held.to - (resizes ? Math.min(from, held.to - 1) : held.from),
    );
    const start = clamp(from + (resizes ? 0 : step), held.from, held.to - length);
    const range = { from: start, to: start + length };
    this.#setDraft({ role: this.role, range });
    this.#frame.reveal(range);
    this.#redraw();
    const { left, bottom } = this.#canvas.getBoundingClientRect();
    showTooltip([make("p", {}, `${formatRange(range)} · Enter to select`)], left, bottom);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key } = event;
    const range =
      this.#draft?.range ?? this.#selected[this.role] ?? this.#selected.range ?? this.latest(1);
    if (!range || event.altKey || event.ctrlKey || event.metaKey) return;
    const steps = KEY_STEPS.get(key);
    if (steps) this.#nudge(range, steps, event.shiftKey);
    else if (key === "+" || key === "=") this.#magnifySelection(MAGNIFY_STEP);
    else if (key === "-") this.#magnifySelection(1 / MAGNIFY_STEP);
    else if (key === "Enter") this.#commit();
    else if (key === "Escape" && this.#draft) this.#setDraft(null);
    else return;
    event.preventDefault();
  }
}
