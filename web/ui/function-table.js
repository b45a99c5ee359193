// The sortable table of functions.

import { moduleColor } from "./colors.js";
import { find, make, refill, swatch } from "./dom.js";
import { formatChange, formatCount, formatShare, formatValue } from "./format.js";
import { nameElement } from "./names.js";
import { exactQuery, isExact } from "./search.js";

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

/** @param {Amounts} sums */
const totalChangeOf = (sums) => sums.total - sums.baselineTotal;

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
    amountOf: totalChangeOf,
    isChange: true,
  },
];

/**
 * The rows to show, in order. Names sort upwards and amounts downwards, unless reversed. Of
 * changes, the largest in either direction are shown.
 * @param {[Func, Amounts][]} rows
 * @param {Column} column
 * @param {boolean} isReversed
 * @param {Set<Func> | null} picked are shown wherever they rank
 */
function chooseRows(rows, { amountOf, isChange }, isReversed, picked) {
  const { compare } = new Intl.Collator("en");
  /** @type {(measure: (amount: number) => number) => (a: [Func, Amounts], b: [Func, Amounts]) => number} */
  const by = (measure) => (a, b) =>
    amountOf
      ? measure(amountOf(b[1])) - measure(amountOf(a[1])) ||
        measure(totalChangeOf(b[1])) - measure(totalChangeOf(a[1]))
      : compare(a[0].name, b[0].name);
  const usual = by(Number);
  /** @type {typeof usual} */
  const order = isReversed ? (a, b) => usual(b, a) : usual;
  return rows
    .sort(isChange ? by(Math.abs) : order)
    .filter(([func], rank) => rank < MAX_ROWS || picked?.has(func))
    .sort(order);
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
  const query = exactQuery(name);
  const isPicked = view.search.trim() === query;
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
      nameElement(name),
    ),
  );
}

/**
 * Scrolls the table alone, and only if the row is out of sight.
 * @param {HTMLElement | undefined} row
 */
function scrollToRow(row) {
  if (!row) return;
  const pane = find("table-pane", HTMLElement);
  const top = row.offsetTop - pane.scrollTop;
  if (top < row.offsetHeight || top + row.offsetHeight > pane.clientHeight)
    pane.scrollTop = row.offsetTop - pane.clientHeight / 2;
}

/**
 * @param {Analysis} analysis
 * @param {Set<Func> | null} matches
 * @param {View} view
 * @param {ChangeView} change
 */
export function showFunctionTable(analysis, matches, view, change) {
  const columns = [NAME, ...(analysis.isComparison || analysis.isSigned ? COMPARED : PLAIN)];
  const isReversed = view.sort.startsWith("-");
  const sorted = columns.find(({ id }) => id === view.sort.replace("-", "")) ?? columns[1];
  // A click on a row searches for its whole name, and should leave the other rows in place.
  const picked = isExact(view.search) ? matches : null;
  const all = [...analysis.functions].filter(([func]) => picked || (matches?.has(func) ?? true));
  const rows = chooseRows(all, sorted, isReversed, picked);

  const order = isReversed === (sorted === NAME) ? "descending" : "ascending";
  const headings = columns.map((column) => {
    const sort = column === sorted && !isReversed ? `-${column.id}` : column.id;
    const button = make("button", { onclick: () => change({ sort }) }, column.title);
    return make("th", { ariaSort: column === sorted ? order : null }, button);
  });
  const body = rows.map(([func, amounts]) =>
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
  const count = formatCount(all.length, "function");
  refill(find("functions", HTMLTableElement), [
    make(
      "caption",
      {},
      rows.length < all.length ? `${rows.length} of ${count}. Search for the rest.` : count,
    ),
    make("thead", {}, make("tr", {}, ...headings)),
    make("tbody", {}, ...body),
  ]);
  if (matches) scrollToRow(body[rows.findIndex(([func]) => matches.has(func))]);
}
