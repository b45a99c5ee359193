// What the tooltip says about a box of the flame graph.

import { make } from "./dom.js";
import { formatChange, formatShare, formatValue } from "./format.js";
import { NATIVE_MARKER } from "./native.js";
import { linesOf } from "./tree.js";

/** @import { Box } from "./flame-layout.js" */
/** @import { Analysis } from "./results.js" */
/** @import { TreeNode } from "./tree.js" */

const MAX_LINES = 3;
const MAX_NAME_LENGTH = 600;

/**
 * @param {TreeNode} node
 * @param {Analysis} analysis
 */
function amountsTable(node, { unit, magnitude, isComparison, isSigned }) {
  /** @type {(title: string, value: number, baseline: number) => string[]} */
  const row = (title, value, baseline) => [
    title,
    (isSigned ? formatChange : formatValue)(value, unit),
    formatShare(Math.abs(value), magnitude),
    ...(isComparison ? [formatValue(baseline, unit), formatChange(value - baseline, unit)] : []),
  ];
  const rows = [
    ...(isComparison ? [["", "Selected", "", "Baseline", "Change"]] : []),
    row("Total", node.total, node.baselineTotal),
    row("Self", node.self, node.baselineSelf),
  ];
  return make(
    "table",
    {},
    ...rows.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)))),
  );
}

/**
 * @param {string} name
 * @param {Analysis} analysis
 */
function markerMeaning(name, { isCpu }) {
  if (name === "[truncated]") return "The stack was deeper than what is kept.";
  if (name === "[lost]") return "Samples whose stacks were dropped for lack of room.";
  if (name === NATIVE_MARKER) return "Stacks that have only native frames, which are hidden.";
  if (name === "[unsampled]")
    return isCpu
      ? "CPU time that no sample covered, as in a short-lived thread."
      : "Threads whose stacks could not be read, whether they ran or waited.";
  return name.startsWith("[unwind failed") ? "The callers beyond this point are unknown." : "";
}

/**
 * @param {Box} box
 * @param {Analysis} analysis
 * @returns {HTMLElement[]}
 */
export function describeBox({ node, slivers }, analysis) {
  if (slivers) return [make("p", {}, "Functions too thin to draw. Zoom in to see them.")];
  const { name, module } = node.func;
  const origin = [module || markerMeaning(name, analysis), node.inlined ? "inlined" : ""].filter(
    Boolean,
  );
  const lines = linesOf(node, analysis.stacks, analysis.inverted).slice(0, MAX_LINES);
  return [
    make("strong", {}, name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH)}…` : name),
    make("p", { className: "faint" }, origin.join(" · ")),
    amountsTable(node, analysis),
    ...lines.map(([place, weight]) =>
      make(
        "p",
        { className: "line" },
        make("code", {}, place),
        make("span", {}, formatShare(weight, node.weight)),
      ),
    ),
  ];
}
