// Merges stacks into the tree that the flame graph draws, and names places in it.

import { placeOf } from "./neighbors.js";

/** @import { Frame, Func } from "./profile.js" */
/** @import { Stack } from "./stacks.js" */

/** @type {Func} */
const ROOT = { name: "all", module: "" };

export class TreeNode {
  /** @type {TreeNode[]} Heaviest first. */
  children = [];
  /** Sets the width: every stack's size, in either profile and of either sign. */
  weight = 0;
  self = 0;
  total = 0;
  baselineSelf = 0;
  baselineTotal = 0;
  /** Whether every call merged here was inlined. */
  inlined = true;

  /**
   * @param {Func} func
   * @param {TreeNode | null} parent
   */
  constructor(func, parent) {
    this.func = func;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }
}

/** @param {Stack} stack */
function weightOf(stack) {
  return Math.abs(stack.value) + Math.abs(stack.baseline);
}

/**
 * @param {Stack} stack
 * @param {number} level 0 is next to the tree's root
 * @param {boolean} inverted
 * @returns {Frame | undefined}
 */
function frameAt({ frames }, level, inverted) {
  return frames[inverted ? frames.length - 1 - level : level];
}

/**
 * Adds up the stacks that reach a node, and shares them out among its children.
 * @param {TreeNode} node
 * @param {Stack[]} stacks
 * @param {boolean} inverted
 */
function split(node, stacks, inverted) {
  /** @type {Map<Func, [TreeNode, Stack[]]>} */
  const branches = new Map();
  for (const stack of stacks) {
    const frame = frameAt(stack, node.depth, inverted);
    node.weight += weightOf(stack);
    node.total += stack.value;
    node.baselineTotal += stack.baseline;
    if (inverted ? node.depth === 1 : !frame) {
      node.self += stack.value;
      node.baselineSelf += stack.baseline;
    }
    if (!frame) continue;
    let branch = branches.get(frame.func);
    if (!branch) branches.set(frame.func, (branch = [new TreeNode(frame.func, node), []]));
    branch[0].inlined &&= frame.inlined;
    branch[1].push(stack);
  }
  return branches.values();
}

/**
 * @param {Stack[]} stacks
 * @param {boolean} inverted puts leaves next to the root, with their callers beyond
 */
export function buildTree(stacks, inverted) {
  const root = new TreeNode(ROOT, null);
  root.inlined = false;
  /** @type {TreeNode[]} */
  const nodes = [];
  /** @type {[TreeNode, Stack[]][]} */
  const pending = [[root, stacks]];
  for (let next; (next = pending.pop());) {
    const [node, reaching] = next;
    nodes.push(node);
    for (const branch of split(node, reaching, inverted)) {
      node.children.push(branch[0]);
      pending.push(branch);
    }
  }
  for (const node of nodes) node.children.sort((a, b) => b.weight - a.weight);
  return root;
}

/**
 * The nodes from the root down to this one.
 * @param {TreeNode} node
 */
export function lineageOf(node) {
  const lineage = [node];
  for (let above = node.parent; above; above = above.parent) lineage.push(above);
  return lineage.reverse();
}

/** @param {Func} func */
function qualifiedName(func) {
  return `${func.module}/${func.name}`;
}

/**
 * Names that lead from the root to a node, with the module only where siblings share a name.
 * @param {TreeNode} node
 */
export function pathOf(node) {
  return lineageOf(node)
    .slice(1)
    .map(({ func, parent }) => {
      const isShared = parent?.children.some(
        (other) => other.func !== func && other.func.name === func.name,
      );
      return isShared ? qualifiedName(func) : func.name;
    });
}

/**
 * Follows a path as far as this tree has it.
 * @param {TreeNode} root
 * @param {string[]} path
 */
export function followPath(root, path) {
  let node = root;
  for (const name of path) {
    const child = node.children.find(
      ({ func }) => func.name === name || qualifiedName(func) === name,
    );
    if (!child) break;
    node = child;
  }
  return node;
}

/**
 * @param {TreeNode} root
 * @param {Set<Func>} matches
 * @param {number} floor which its weight must be above
 */
export function heaviestMatch(root, matches, floor) {
  /** @type {TreeNode | undefined} */
  let best;
  const pending = matches.size > 0 ? [root] : [];
  for (let node; (node = pending.pop());) {
    if (node.weight <= (best?.weight ?? floor)) continue;
    if (matches.has(node.func)) best = node;
    else for (const child of node.children.toReversed()) pending.push(child);
  }
  return best;
}

/**
 * The source lines merged in a node, as "file:line" and share of its weight, heaviest first.
 * @param {TreeNode} node
 * @param {Stack[]} stacks those that the tree was built from
 * @param {boolean} inverted
 * @returns {[string, number][]}
 */
export function linesOf(node, stacks, inverted) {
  const path = lineageOf(node).slice(1);
  /** @type {Map<string, number>} */
  const lines = new Map();
  for (const stack of stacks) {
    const frame = frameAt(stack, node.depth - 1, inverted);
    if (frame?.func !== node.func || !frame.file) continue;
    if (!path.every(({ func }, level) => frameAt(stack, level, inverted)?.func === func)) continue;
    const place = placeOf(frame);
    lines.set(place, (lines.get(place) ?? 0) + weightOf(stack));
  }
  return [...lines].sort((a, b) => b[1] - a[1]);
}
