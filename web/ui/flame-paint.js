// Draws the rows of a flame graph that are scrolled into sight.

import { beginPaint, FONT_FAMILY } from "./canvas.js";
import { palette } from "./colors.js";
import { ROW_HEIGHT } from "./flame-layout.js";

/** @import { Box } from "./flame-layout.js" */
/** @import { Func } from "./profile.js" */
/** @import { TreeNode } from "./tree.js" */

/**
 * @typedef {object} Scene
 * @property {TreeNode} zoomed
 * @property {(node: TreeNode) => string} colorOf
 * @property {Set<Func> | null} matches of the search; all else fades
 */

const GAP = 1;
const BOX_HEIGHT = ROW_HEIGHT - GAP;
const PADDING = 5;
const MIN_LABEL_WIDTH = 30;
const MIN_CHARACTER_WIDTH = 3;
const NOTCH_SIZE = 6;
const FONT = `12px ${FONT_FAMILY}`;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} room
 */
function shorten(context, name, room) {
  let length = Math.min(name.length, Math.ceil(room / MIN_CHARACTER_WIDTH));
  while (length > 0) {
    const label = length < name.length ? `${name.slice(0, length)}…` : name;
    const { width } = context.measureText(label);
    if (width <= room) return label;
    length = Math.min(length - 1, Math.floor((length * room) / width));
  }
  return "";
}

/**
 * @param {TreeNode} node
 * @param {Scene} scene
 */
function isFaded(node, { zoomed, matches }) {
  return matches ? !matches.has(node.func) : node.depth < zoomed.depth;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Box[]} row
 * @param {number} top
 * @param {Scene} scene
 */
function paintBoxes(context, row, top, scene) {
  const { faded, slivers } = palette();
  let lastColor = "";
  for (const box of row) {
    const left = Math.round(box.left);
    const width = Math.round(box.left + box.width) - left - GAP;
    if (width <= 0) continue;
    let color = box.slivers ? slivers : scene.colorOf(box.node);
    if (box.slivers ? scene.matches : isFaded(box.node, scene)) color = faded;
    if (color !== lastColor) context.fillStyle = lastColor = color;
    context.fillRect(left, top, width, BOX_HEIGHT);
  }
}

/**
 * Names, and the mark of an inlined call: italics and a notch in the corner.
 * @param {CanvasRenderingContext2D} context
 * @param {Box[]} row
 * @param {number} top
 * @param {Scene} scene
 */
function paintLabels(context, row, top, scene) {
  const { text, faintText } = palette();
  for (const { node, left, width, slivers } of row) {
    if (slivers || width < 2 * NOTCH_SIZE) continue;
    const x = Math.round(left);
    if (node.inlined) {
      for (let y = 0; y < NOTCH_SIZE; y++) context.clearRect(x, top + y, NOTCH_SIZE - y, 1);
    }
    if (width < MIN_LABEL_WIDTH) continue;
    context.font = node.inlined ? `italic ${FONT}` : FONT;
    context.fillStyle = isFaded(node, scene) ? faintText : text;
    const label = shorten(context, node.func.name, width - PADDING - 2 * GAP);
    context.fillText(label, x + PADDING, top + ROW_HEIGHT / 2);
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Box[][]} rows
 * @param {number} scrollTop
 * @param {Scene} scene
 */
export function paintFlames(canvas, rows, scrollTop, scene) {
  const { context, height } = beginPaint(canvas);
  rows.forEach((row, depth) => {
    const top = depth * ROW_HEIGHT - Math.round(scrollTop);
    if (top <= -ROW_HEIGHT || top >= height) return;
    paintBoxes(context, row, top, scene);
    paintLabels(context, row, top, scene);
  });
}
