// The sortable table of functions.

import { moduleColor } from "./colors.js";
import { find, make, refill, swatch } from "./dom.js";
import { formatChange, formatCount, formatShare, formatValue } from "./format.js";

/** @import { Func } from "./profile.js" */
/** @import { Analysis } from "./results.js" */
/** @import { Amounts } from "./stacks.js" */
/** @import { ChangeView, View } from "./view.js" */

/**
 * @typedef {object} Column
 * @property {string} id
 * @property {string} title
 * @property {(amounts: Amounts) => number} [amountOf]
 * @property {boolean} [isChange]
 */

const MAX_ROWS = 100;

/** @type {Column} */
const NAME = { id: "name", title: "Function" };
/** @type {Column[]} The first sorts the table by default. */
const PLAIN = [
  { id: "self", title: "Self", amountOf: ({ self }) => self },
  { id: "total", title: "Total", amountOf: ({ total }) => total },
];
/** @type {Column[]} */
const COMPARED = [
  {
    id: "self",
    title: "Self change",
    amountOf: (sums) => sums.self - sums.baselineSelf,
    isChange: true,
  },
  {
    id: "total",
    title: "Total change",
    amountOf: (sums) => sums.total - sums.baselineTotal,
    isChange: true,
  },
];

/**
 * Names sort upwards and amounts downwards, unless reversed.
 * @param {[Func, Amounts][]} rows
 * @param {Column} column
 * @param {boolean} isReversed
 */
function sortRows(rows, { amountOf }, isReversed) {
  const { compare } = new Intl.Collator("en");
  rows.sort((a, b) => (amountOf ? amountOf(b[1]) - amountOf(a[1]) : compare(a[0].name, b[0].name)));
  if (isReversed) rows.reverse();
}

/**
 * @param {Column} column
 * @param {number} value
 * @param {Analysis} analysis
 */
function amountCell({ isChange }, value, { unit, magnitude }) {
  if (isChange) {
    const className = ["shrunk", "faint", "grown"][Math.sign(value) + 1];
    return make("td", { className }, formatChange(value, unit));
  }
  const cell = make(
    "td",
    { className: "amount" },
    formatValue(value, unit),
    make("span", { className: "faint" }, formatShare(value, magnitude)),
  );
  cell.style.setProperty("--share", `${(100 * Math.abs(value)) / magnitude}%`);
  return cell;
}

/**
 * @param {Func} func
 * @param {string} mainModule
 * @param {View} view
 * @param {ChangeView} change
 */
function nameCell({ name, module }, mainModule, view, change) {
  const query = `"${name}"`;
  const isPicked = view.search === query;
  return make(
    "td",
    {},
    make(
      "button",
      {
        title: `${name}\n${module}`,
        ariaPressed: String(isPicked),
        onclick: () => change({ search: isPicked ? "" : query }),
      },
      swatch(moduleColor(module, mainModule)),
      name,
    ),
  );
}

/**
 * @param {Analysis} analysis
 * @param {Set<Func> | null} matches
 * @param {View} view
 * @param {ChangeView} change
 */
export function showFunctionTable(analysis, matches, view, change) {
  const columns = [NAME, ...(analysis.isComparison ? COMPARED : PLAIN)];
  const isReversed = view.sort.startsWith("-");
  const sorted = columns.find(({ id }) => id === view.sort.replace("-", "")) ?? columns[1];
  // A click on a row searches for its whole name, and should leave the other rows in place.
  const listed = view.search.startsWith('"') ? null : matches;
  const rows = [...analysis.functions].filter(([func]) => listed?.has(func) ?? true);
  sortRows(rows, sorted, isReversed);

  const order = isReversed === (sorted === NAME) ? "descending" : "ascending";
  const headings = columns.map((column) => {
    const sort = column === sorted && !isReversed ? `-${column.id}` : column.id;
    const button = make("button", { onclick: () => change({ sort }) }, column.title);
    return make("th", { ariaSort: column === sorted ? order : null }, button);
  });
  const body = rows
    .slice(0, MAX_ROWS)
    .map(([func, amounts]) =>
      make(
        "tr",
        {},
        ...columns.map((column) =>
          column.amountOf
            ? amountCell(column, column.amountOf(amounts), analysis)
            : nameCell(func, analysis.mainModule, view, change),
        ),
      ),
    );
  const count = formatCount(rows.length, "function");
  refill(find("functions", HTMLTableElement), [
    make(
      "caption",
      {},
      rows.length > MAX_ROWS ? `${MAX_ROWS} of ${count}. Search for the rest.` : count,
    ),
    make("thead", {}, make("tr", {}, ...headings)),
    make("tbody", {}, ...body),
  ]);
}
