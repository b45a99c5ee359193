// The path from the root to the zoomed box.

import { find, make, refill } from "./dom.js";
import { nameElement } from "./names.js";
import { lineageOf } from "./tree.js";

/** @import { TreeNode } from "./tree.js" */

const MAX_TAIL = 4;

/**
 * @param {TreeNode} zoomed
 * @param {(node: TreeNode) => void} onZoom
 */
export function showBreadcrumbs(zoomed, onZoom) {
  const [root, ...path] = lineageOf(zoomed);
  /** @type {(node: TreeNode, label?: Node | string) => HTMLElement} */
  const crumb = (node, label = nameElement(node.func.name)) =>
    make(
      "button",
      {
        title: node.func.name,
        ariaCurrent: node === zoomed ? "location" : null,
        onclick: () => onZoom(node),
      },
      label,
    );
  const lastHidden = path.at(-MAX_TAIL - 1);
  refill(find("breadcrumbs", HTMLElement), [
    crumb(root),
    ...(lastHidden ? [crumb(lastHidden, "…")] : []),
    ...path.slice(-MAX_TAIL).map((node) => crumb(node)),
  ]);
}
