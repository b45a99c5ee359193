// Places a tree's nodes in rows. The work depends on what can be seen, not on the tree's size.

import { lineageOf } from "./tree.js";

/** @import { TreeNode } from "./tree.js" */

/**
 * @typedef {object} Box In whole pixels, so that edges are sharp.
 * @property {TreeNode} node
 * @property {number} left
 * @property {number} top
 * @property {number} width
 * @property {number} exactLeft keeps rounding from adding up with depth
 * @property {boolean} slivers stands for those of `node`'s children that are too thin to draw
 */

export const ROW_HEIGHT = 20;
const MIN_BOX_WIDTH = 2;

/**
 * @param {TreeNode} node
 * @param {number} exactLeft
 * @param {number} exactWidth
 * @param {boolean} slivers
 * @returns {Box}
 */
function boxOf(node, exactLeft, exactWidth, slivers) {
  const left = Math.round(exactLeft);
  const top = (slivers ? node.depth + 1 : node.depth) * ROW_HEIGHT;
  return { node, left, top, width: Math.round(exactLeft + exactWidth) - left, exactLeft, slivers };
}

/**
 * @param {Box} parent
 * @param {number} scale pixels for each unit of weight
 * @param {Box[]} row
 */
function placeChildren(parent, scale, row) {
  let left = parent.exactLeft;
  let sliverWidth = 0;
  for (const node of parent.node.children) {
    const width = node.weight * scale;
    if (width < MIN_BOX_WIDTH) {
      sliverWidth += width;
      continue;
    }
    row.push(boxOf(node, left, width, false));
    left += width;
  }
  if (sliverWidth >= MIN_BOX_WIDTH) row.push(boxOf(parent.node, left, sliverWidth, true));
}

/**
 * The depth of the deepest node that is wide enough to draw.
 * @param {TreeNode} zoomed
 * @param {number} scale
 */
function deepestOf(zoomed, scale) {
  let deepest = zoomed.depth;
  const pending = [zoomed];
  for (let node; (node = pending.pop());) {
    deepest = Math.max(deepest, node.depth);
    for (const child of node.children) {
      if (child.weight * scale < MIN_BOX_WIDTH) break;
      pending.push(child);
    }
  }
  return deepest;
}

export class Layout {
  #rows;
  #scale;

  /**
   * @param {TreeNode} zoomed fills the width, as do its ancestors
   * @param {number} width
   */
  constructor(zoomed, width) {
    this.#rows = lineageOf(zoomed).map((node) => [boxOf(node, 0, width, false)]);
    this.#scale = width / zoomed.weight;
    // The root's row, and one more for slivers.
    this.height = (deepestOf(zoomed, this.#scale) + 2) * ROW_HEIGHT;
  }

  /**
   * Left to right. Rows are placed when first asked for.
   * @param {number} depth
   * @returns {Box[]}
   */
  row(depth) {
    while (this.#rows.length <= depth) {
      /** @type {Box[]} */
      const row = [];
      for (const box of this.#rows[this.#rows.length - 1]) {
        if (!box.slivers) placeChildren(box, this.#scale, row);
      }
      this.#rows.push(row);
    }
    return this.#rows[depth] ?? [];
  }

  /**
   * The boxes that reach between two heights.
   * @param {number} top
   * @param {number} bottom
   */
  between(top, bottom) {
    /** @type {Box[]} */
    const boxes = [];
    for (let depth = Math.floor(top / ROW_HEIGHT); depth * ROW_HEIGHT <= bottom; depth++) {
      boxes.push(...this.row(depth));
    }
    return boxes;
  }
}
