// Places a tree's nodes in rows. The work depends on what can be seen, not on the tree's size.

import { lineageOf } from "./tree.js";

/** @import { TreeNode } from "./tree.js" */

/**
 * @typedef {object} Box
 * @property {TreeNode} node
 * @property {number} left
 * @property {number} width
 * @property {boolean} slivers stands for those of `node`'s children that are too thin to draw
 */

export const ROW_HEIGHT = 20;
const MIN_BOX_WIDTH = 2;

/**
 * @param {Box} parent
 * @param {number} scale pixels for each unit of weight
 * @param {Box[]} row
 */
function placeChildren(parent, scale, row) {
  let { left } = parent;
  let sliverWidth = 0;
  for (const node of parent.node.children) {
    const width = node.weight * scale;
    if (width < MIN_BOX_WIDTH) {
      sliverWidth += width;
      continue;
    }
    row.push({ node, left, width, slivers: false });
    left += width;
  }
  if (sliverWidth > 0) row.push({ node: parent.node, left, width: sliverWidth, slivers: true });
}

/**
 * @param {TreeNode} zoomed fills the width, as do its ancestors
 * @param {number} width
 * @returns {Box[][]} by depth, left to right
 */
export function layOut(zoomed, width) {
  const rows = lineageOf(zoomed).map((node) => [{ node, left: 0, width, slivers: false }]);
  for (;;) {
    /** @type {Box[]} */
    const row = [];
    for (const box of rows[rows.length - 1]) {
      if (!box.slivers) placeChildren(box, width / zoomed.weight, row);
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}
