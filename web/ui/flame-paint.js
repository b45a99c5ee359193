// Draws the rows of a flame graph that are scrolled into sight.

import { beginPaint, FONT_FAMILY } from "./canvas.js";
import { palette } from "./colors.js";
import { ROW_HEIGHT } from "./flame-layout.js";
import { splitName } from "./names.js";

/** @import { Box, Layout } from "./flame-layout.js" */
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
const NOTCH_SIZE = 6;
const FONT = `12px ${FONT_FAMILY}`;

/** @type {number[]} By UTF-16 code unit. Italics are taken to be as wide. */
const characterWidths = [];
/** @type {WeakMap<Func, ReturnType<typeof splitName>>} */
const splitNames = new WeakMap();

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} code
 */
function widthOf(context, code) {
  return (characterWidths[code] ??= context.measureText(String.fromCharCode(code)).width);
}

/**
 * Adds up characters, since measuring each label costs as much as drawing it.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} room
 */
function shorten(context, name, room) {
  const ellipsisWidth = widthOf(context, "…".charCodeAt(0));
  let width = 0;
  let kept = 0;
  for (let i = 0; i < name.length; i++) {
    width += widthOf(context, name.charCodeAt(i));
    if (width > room) return `${name.slice(0, kept)}…`;
    if (width + ellipsisWidth <= room) kept = i + 1;
  }
  return name;
}

/**
 * A name that does not fit loses its arguments, then its scope, and only then its end.
 * @param {CanvasRenderingContext2D} context
 * @param {Func} func
 * @param {number} room
 */
function labelOf(context, func, room) {
  const cut = shorten(context, func.name, room);
  if (cut === func.name) return cut;
  const [scope, method] = splitNames.get(func) ?? splitName(func.name);
  splitNames.set(func, [scope, method]);
  if (!scope) return cut;
  const fits = (/** @type {string} */ label) => shorten(context, label, room) === label;
  return [scope + method, `…${method}`].find(fits) ?? shorten(context, method, room);
}

/**
 * @param {TreeNode} node
 * @param {Scene} scene
 */
function isFaded(node, { zoomed, matches }) {
  return matches ? !matches.has(node.func) : node.depth < zoomed.depth;
}

/**
 * Colour by colour, since changing colour costs more than filling a box.
 * @param {CanvasRenderingContext2D} context
 * @param {Box[]} boxes
 * @param {Scene} scene
 */
function paintBoxes(context, boxes, scene) {
  const { faded, slivers } = palette();
  /** @type {Map<string, Box[]>} */
  const groups = new Map();
  for (const box of boxes) {
    let color = box.slivers ? slivers : scene.colorOf(box.node);
    if (box.slivers ? scene.matches : isFaded(box.node, scene)) color = faded;
    const group = groups.get(color);
    if (group) group.push(box);
    else groups.set(color, [box]);
  }
  for (const [color, group] of groups) {
    context.fillStyle = color;
    for (const { left, top, width } of group) context.fillRect(left, top, width - GAP, BOX_HEIGHT);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Box[]} boxes
 * @param {Scene} scene
 */
function paintLabels(context, boxes, scene) {
  const { text, faintText } = palette();
  for (const { node, left, top, width } of boxes) {
    if (width < MIN_LABEL_WIDTH) continue;
    context.fillStyle = isFaded(node, scene) ? faintText : text;
    const label = labelOf(context, node.func, width - PADDING - 2 * GAP);
    context.fillText(label, left + PADDING, top + ROW_HEIGHT / 2);
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Layout} layout
 * @param {number} scrollTop
 * @param {Scene} scene
 */
export function paintFlames(canvas, layout, scrollTop, scene) {
  const { context, height } = beginPaint(canvas);
  context.translate(0, -Math.round(scrollTop));
  const inSight = layout.between(scrollTop, scrollTop + height);
  paintBoxes(context, inSight, scene);

  const roomy = inSight.filter((box) => !box.slivers && box.width >= 2 * NOTCH_SIZE);
  context.font = FONT;
  paintLabels(
    context,
    roomy.filter((box) => !box.node.inlined),
    scene,
  );

  // An inlined call is marked by italics and a notch in the corner.
  const inlined = roomy.filter((box) => box.node.inlined);
  context.font = `italic ${FONT}`;
  paintLabels(context, inlined, scene);
  for (const { left, top } of inlined) {
    for (let y = 0; y < NOTCH_SIZE; y++) context.clearRect(left, top + y, NOTCH_SIZE - y, 1);
  }
}
