// Draws the timeline's lanes, with its axis, the runs' starts and ends, and the selected ranges.

import { beginPaint, FONT_FAMILY } from "./canvas.js";
import { palette } from "./colors.js";
import { formatClock, formatDay, SECONDS_PER_DAY, SECONDS_PER_MINUTE } from "./format.js";
import { LANES } from "./lanes.js";
import { hasFailed, isRunning } from "./runs.js";

/** @import { Lane } from "./lanes.js" */
/** @import { Run } from "./server.js" */
/** @import { Point } from "./usage.js" */
/** @import { Range } from "./view.js" */

/**
 * @typedef {object} Plot
 * @property {CanvasRenderingContext2D} context
 * @property {Range} shown
 * @property {number} width of the canvas
 * @property {number} bottom of the last lane
 * @property {(unixSeconds: number) => number} xOf
 */

/** As --axis-width in timeline.css. */
export const AXIS_WIDTH = 76;
const AXIS_HEIGHT = 18;
const LANE_GAP = 6;
const MIN_TICK_SPACING = 84;
const TICK_SECONDS = [
  ...[1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((count) => count * SECONDS_PER_MINUTE),
  ...[1, 2, 7, 14, 28, 56].map((count) => count * SECONDS_PER_DAY),
];
const MIN_SPACED_BAR_WIDTH = 7;
const GONE_OPACITY = 0.4;

/**
 * Where points share a pixel, the highest is shown, so that no spike is averaged away.
 * @param {Plot} plot
 * @param {Point[]} points
 * @param {Lane} lane
 */
function barsOf({ xOf }, points, { id }) {
  /** @type {{ left: number, right: number, value: number, isGone?: boolean }[]} */
  const bars = [];
  for (const { from, to, [id]: value, isGone } of points) {
    if (value === null) continue;
    const left = Math.floor(xOf(from));
    const right = Math.max(left + 1, Math.floor(xOf(to)));
    const last = bars.at(-1);
    if (last?.left === left) Object.assign(last, { right, value: Math.max(last.value, value) });
    else bars.push({ left, right, value, isGone });
  }
  return bars;
}

/**
 * A lane is as tall as its peak, which stands under its title.
 * @param {Plot} plot
 * @param {Point[]} points
 * @param {Lane} lane
 * @param {number} index
 */
function paintLane(plot, points, lane, index) {
  const { context, width } = plot;
  const colors = palette();
  const height = Math.floor(plot.bottom / LANES.length) - LANE_GAP;
  const floor = plot.bottom - (LANES.length - 1 - index) * (height + LANE_GAP);
  const bars = barsOf(plot, points, lane);
  const peak = Math.max(0, ...bars.map((bar) => bar.value));
  context.textAlign = "right";
  context.font = `600 11px ${FONT_FAMILY}`;
  context.fillStyle = colors.text;
  context.fillText(lane.title, AXIS_WIDTH - 8, floor - height / 2 - 6);
  context.font = `11px ${FONT_FAMILY}`;
  context.fillStyle = colors.faintText;
  const figure = bars.length > 0 ? lane.format(peak) : "–";
  context.fillText(figure, AXIS_WIDTH - 8, floor - height / 2 + 7, AXIS_WIDTH - 8);
  context.fillStyle = colors.grid;
  context.fillRect(AXIS_WIDTH, floor, width, 1);
  context.fillStyle = colors[lane.id];
  for (const { left, right, value, isGone } of bars) {
    const barHeight = Math.ceil((value / Math.max(peak, lane.minScale)) * height);
    const gap = Number(right - left >= MIN_SPACED_BAR_WIDTH && right - left < width / 20);
    context.globalAlpha = isGone ? GONE_OPACITY : 1;
    context.fillRect(left, floor - barHeight, right - left - gap, barHeight);
  }
  context.globalAlpha = 1;
}

/** @param {number} unixSeconds */
const zoneSecondsAt = (unixSeconds) =>
  -new Date(unixSeconds * 1000).getTimezoneOffset() * SECONDS_PER_MINUTE;

/**
 * Ticks fall on round times in the browser's zone. Midnight has its date.
 * @param {Plot} plot
 */
function paintTicks({ context, shown, width, bottom, xOf }) {
  const step =
    TICK_SECONDS.find((seconds) => xOf(seconds) - xOf(0) >= MIN_TICK_SPACING) ?? Infinity;
  context.fillStyle = palette().faintText;
  context.textAlign = "center";
  const zone = zoneSecondsAt(shown.from);
  const first = Math.ceil((shown.from + zone) / step) * step;
  for (let local = first; local - zone < shown.to; local += step) {
    // Across a change to or from summer time, days still begin at midnight.
    const tick = local - (step >= SECONDS_PER_DAY / 4 ? zoneSecondsAt(local - zone) : zone);
    const x = Math.floor(xOf(tick));
    if (x > width - MIN_TICK_SPACING / 3) break;
    const clock = formatClock(tick);
    const time = step < SECONDS_PER_MINUTE ? clock : clock.slice(0, "00:00".length);
    context.fillRect(x, bottom, 1, 4);
    context.fillText(clock === "00:00:00" ? formatDay(tick) : time, x, bottom + AXIS_HEIGHT - 6);
  }
}

/**
 * @param {Plot} plot
 * @param {Run} run
 */
function paintEnd({ context, shown, width, bottom, xOf }, run) {
  if (isRunning(run) || run.end > shown.to + 1) return;
  context.fillStyle = hasFailed(run) ? palette().bad : palette().faintText;
  context.fillRect(Math.min(Math.round(xOf(run.end)), width) - 1, 0, 1, bottom);
}

/**
 * @param {Plot} plot
 * @param {Range | null} range
 * @param {string} color
 */
function paintRange({ context, shown, width: limit, bottom, xOf }, range, color) {
  if (!range || range.to <= shown.from || range.from >= shown.to) return;
  const left = Math.min(Math.floor(xOf(Math.max(range.from, shown.from))), limit - 3);
  const width = Math.max(3, Math.floor(xOf(Math.min(range.to, shown.to))) - left);
  context.fillStyle = context.strokeStyle = color;
  context.strokeRect(left + 0.5, 0.5, width - 1, bottom);
  context.save();
  context.globalAlpha = 0.14;
  context.globalCompositeOperation = "destination-over";
  context.fillRect(left, 0, width, bottom);
  context.restore();
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {{ shown: Range, points: Point[], runs: Run[] }} scene
 * @param {{ range: Range | null, baseline: Range | null }} selected
 */
export function paintTimeline(canvas, { shown, points, runs }, { range, baseline }) {
  const { context, width, height } = beginPaint(canvas);
  if (width <= AXIS_WIDTH) return;
  const pixelsPerSecond = (width - AXIS_WIDTH) / (shown.to - shown.from);
  /** @type {Plot} */
  const plot = {
    context,
    shown,
    width,
    bottom: height - AXIS_HEIGHT,
    xOf: (second) => AXIS_WIDTH + (second - shown.from) * pixelsPerSecond,
  };
  LANES.forEach((lane, index) => paintLane(plot, points, lane, index));
  paintTicks(plot);
  for (const run of runs) paintEnd(plot, run);
  paintRange(plot, baseline, palette().baseline);
  paintRange(plot, range, palette().selection);
}
