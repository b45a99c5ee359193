// The panel about the picked function: its callers, its callees and its heaviest lines.

import { moduleColor } from "./colors.js";
import { find, make, refill, swatch } from "./dom.js";
import { formatChange, formatShare, formatValue } from "./format.js";
import { nameElement } from "./names.js";
import { neighborsOf } from "./neighbors.js";
import { exactQuery, matchedStacks } from "./search.js";
import { magnitudeOf } from "./stacks.js";

/** @import { Sum } from "./neighbors.js" */
/** @import { Func } from "./profile.js" */
/** @import { Analysis } from "./results.js" */
/** @import { ChangeView } from "./view.js" */

const MAX_ROWS = 50;

/**
 * @param {Sum} sum
 * @param {number} whole the function's total
 * @param {Analysis} analysis
 */
function amountCell({ value, baseline }, whole, { unit, isComparison, isSigned }) {
  if (isComparison || isSigned) {
    const className = ["shrunk", "faint", "grown"][Math.sign(value - baseline) + 1];
    return make("td", { className }, formatChange(value - baseline, unit));
  }
  const share = make("span", { className: "faint" }, formatShare(value, whole));
  const cell = make("td", { className: "amount" }, formatValue(value, unit), share);
  cell.style.setProperty("--share", `${(100 * value) / whole}%`);
  return cell;
}

/**
 * @param {Func | null} func
 * @param {Analysis} analysis
 * @param {ChangeView} change
 */
function functionLabel(func, { mainModule }, change) {
  if (!func) return make("span", { className: "own faint" }, "Its own code");
  const { name, module } = func;
  return make(
    "button",
    { title: `${name}\n${module}`, onclick: () => change({ search: exactQuery(name) }) },
    swatch(moduleColor(module, mainModule)),
    nameElement(name),
  );
}

/** @param {string} place */
function lineLabel(place) {
  return make("code", { title: place }, place.slice(place.lastIndexOf("/") + 1));
}

/**
 * @param {Set<Func> | null} funcs those with the picked name, if one is picked
 * @param {Analysis} analysis
 * @param {ChangeView} change
 */
export function showFunctionPanel(funcs, analysis, change) {
  const [first] = funcs ?? [];
  find("function", HTMLElement).hidden = !first;
  if (!funcs || !first) return;
  const stacks = matchedStacks(analysis.stacks, funcs);
  const whole = magnitudeOf(stacks);
  const sizeOf = (/** @type {Sum} */ { value, baseline }) => Math.abs(value - baseline);

  /** @type {<Key>(id: string, sums: Map<Key, Sum>, labelOf: (key: Key) => Node, none: string) => void} */
  const fill = (id, sums, labelOf, none) => {
    const rows = [...sums]
      .sort((a, b) => sizeOf(b[1]) - sizeOf(a[1]))
      .slice(0, MAX_ROWS)
      .map(([key, sum]) =>
        make("tr", {}, make("td", {}, labelOf(key)), amountCell(sum, whole, analysis)),
      );
    const rest = sums.size - rows.length;
    const caption = rest > 0 ? `And ${rest} more` : rows.length === 0 && none;
    const table = find(id, HTMLElement);
    refill(table, [...(caption ? [make("caption", {}, caption)] : []), make("tbody", {}, ...rows)]);
    table.parentElement?.scrollTo(0, 0);
  };
  const { callers, callees, lines } = neighborsOf(funcs, stacks);
  const label = (/** @type {Func | null} */ func) => functionLabel(func, analysis, change);
  fill("callers", callers, label, "Stacks begin here.");
  fill("callees", callees, label, "");
  fill("lines", lines, lineLabel, "The profile has no source lines for it.");

  const name = find("function-name", HTMLElement);
  name.title = first.name;
  name.replaceChildren(nameElement(first.name));
  find("function-module", HTMLElement).textContent = [...funcs]
    .map(({ module }) => module)
    .join(", ");
}
