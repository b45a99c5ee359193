// Draws CPU use over time, with its axes and the selected ranges.

import { beginPaint, FONT_FAMILY } from "./canvas.js";
import { palette } from "./colors.js";
import { formatClock, NS_PER_SECOND } from "./format.js";

/** @import { Usage } from "./server.js" */
/** @import { Range } from "./view.js" */

/**
 * @typedef {object} Plot
 * @property {CanvasRenderingContext2D} context
 * @property {Range} shown
 * @property {number} width of the canvas
 * @property {number} bottom of the bars
 * @property {(unixSeconds: number) => number} xOf
 */

export const AXIS_WIDTH = 44;
const AXIS_HEIGHT = 18;
const TOP = 7;
const MIN_TICK_SPACING = 96;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const MIN_SCALE_PERCENT = 2;
const MIN_SPACED_BAR_WIDTH = 5;

/**
 * The percentage of one core in use at each bar. Where seconds share a bar, the busiest is
 * shown, so that no spike is averaged away.
 * @param {Usage} usage
 * @param {Plot} plot
 */
function barsOf({ start, cpu_ns }, { shown, xOf }) {
  /** @type {{ left: number, right: number, percent: number }[]} */
  const bars = [];
  const end = Math.min(shown.to, start + cpu_ns.length);
  for (let second = Math.max(shown.from, start); second < end; second++) {
    const left = Math.floor(xOf(second));
    const percent = (100 * cpu_ns[second - start]) / NS_PER_SECOND;
    const last = bars.at(-1);
    if (last?.left === left) last.percent = Math.max(last.percent, percent);
    else bars.push({ left, right: Math.max(left + 1, Math.floor(xOf(second + 1))), percent });
  }
  return bars;
}

/** @param {number} peakPercent */
function roundScale(peakPercent) {
  const percent = Math.max(MIN_SCALE_PERCENT, peakPercent);
  const decade = 10 ** Math.floor(Math.log10(percent));
  return decade * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * decade >= percent) ?? 10);
}

/**
 * @param {Plot} plot
 * @param {number} scalePercent
 */
function paintAxes({ context, shown, width, bottom, xOf }, scalePercent) {
  const { grid, faintText } = palette();
  context.font = `11px ${FONT_FAMILY}`;
  context.textAlign = "right";
  for (const part of [0, 0.5, 1]) {
    const y = Math.round(bottom - part * (bottom - TOP));
    context.fillStyle = grid;
    context.fillRect(AXIS_WIDTH, y, width, 1);
    context.fillStyle = faintText;
    context.fillText(`${Number((part * scalePercent).toFixed(1))}%`, AXIS_WIDTH - 6, y);
  }
  context.textAlign = "center";
  const step =
    TICK_SECONDS.find((seconds) => xOf(seconds) - xOf(0) >= MIN_TICK_SPACING) ?? Infinity;
  for (let tick = Math.ceil(shown.from / step) * step; tick < shown.to; tick += step) {
    const x = Math.floor(xOf(tick));
    if (x > width - MIN_TICK_SPACING / 3) break;
    context.fillRect(x, bottom, 1, 4);
    context.fillText(formatClock(tick), x, bottom + AXIS_HEIGHT - 6);
  }
}

/**
 * @param {Plot} plot
 * @param {Range | null} range
 * @param {string} color
 */
function paintRange({ context, shown, bottom, xOf }, range, color) {
  if (!range || range.to <= shown.from || range.from >= shown.to) return;
  const left = Math.floor(xOf(Math.max(range.from, shown.from)));
  const width = Math.max(2, Math.floor(xOf(Math.min(range.to, shown.to))) - left);
  context.fillStyle = context.strokeStyle = color;
  context.globalAlpha = 0.12;
  context.fillRect(left, 0, width, bottom);
  context.globalAlpha = 1;
  context.strokeRect(left + 0.5, 0.5, width - 1, bottom);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Usage} usage
 * @param {Range} shown
 * @param {{ range: Range | null, baseline: Range | null }} selected
 */
export function paintTimeline(canvas, usage, shown, { range, baseline }) {
  const { context, width, height } = beginPaint(canvas);
  const pixelsPerSecond = (width - AXIS_WIDTH) / (shown.to - shown.from);
  const bottom = height - AXIS_HEIGHT;
  /** @type {Plot} */
  const plot = {
    context,
    shown,
    width,
    bottom,
    xOf: (second) => AXIS_WIDTH + (second - shown.from) * pixelsPerSecond,
  };
  const bars = barsOf(usage, plot);
  const scalePercent = roundScale(Math.max(0, ...bars.map((bar) => bar.percent)));
  paintAxes(plot, scalePercent);
  const colors = palette();
  const gap = Number(pixelsPerSecond >= MIN_SPACED_BAR_WIDTH);
  context.fillStyle = colors.usage;
  for (const { left, right, percent } of bars) {
    const barHeight = Math.ceil((percent / scalePercent) * (bottom - TOP));
    context.fillRect(left, bottom - barHeight, right - left - gap, barHeight);
  }
  paintRange(plot, baseline, colors.baseline);
  paintRange(plot, range, colors.selection);
}
