// What the flame-graph page shows, and its spelling in the URL's fragment.

/**
 * @typedef {{ from: number, to: number }} Range Unix seconds; `to` is not included
 *
 * @typedef {object} View
 * @property {string} kind a route
 * @property {Range | null} range of the history
 * @property {Range | null} baseline the range to compare with
 * @property {boolean} atEnd of the heap: what was live at a range's end, and not its change
 * @property {number} seconds to record for; if not 0, it overrides the ranges
 * @property {string} sampleType empty for the profile's default
 * @property {Map<string, string>} filters the value that each label must have
 * @property {string} search
 * @property {boolean} inverted
 * @property {boolean} hidesNative
 * @property {boolean} graph of threads: a flame graph in place of their list
 * @property {string[]} zoom a path in the tree
 * @property {string} sort a column of the table, after "-" for the opposite order
 * @property {boolean} table whether it is shown
 *
 * @typedef {(changes: Partial<View>) => void} ChangeView
 */

export const CPU_KIND = "profile";
export const WALL_KIND = "wall";
export const THREADS_KIND = "threads";
export const HEAP_KIND = "heap";
const FILTER_PREFIX = "label.";

/**
 * @param {string | null} text
 * @returns {Range | null}
 */
function parseRange(text) {
  const [, from, to] = (/^(\d+)-(\d+)$/.exec(text ?? "") ?? []).map(Number);
  return from < to ? { from, to } : null;
}

/**
 * @param {string} fragment
 * @returns {View}
 */
export function parseView(fragment) {
  const fields = new URLSearchParams(fragment.replace(/^#/, ""));
  const filters = [...fields].filter(([name]) => name.startsWith(FILTER_PREFIX));
  return {
    kind: fields.get("kind") ?? CPU_KIND,
    range: parseRange(fields.get("range")),
    baseline: parseRange(fields.get("baseline")),
    atEnd: fields.get("at") === "end",
    seconds: Math.max(0, Number(fields.get("seconds")) || 0),
    sampleType: fields.get("type") ?? "",
    filters: new Map(filters.map(([name, value]) => [name.slice(FILTER_PREFIX.length), value])),
    search: fields.get("search") ?? "",
    inverted: fields.has("inverted"),
    hidesNative: fields.get("native") === "0",
    graph: fields.has("graph"),
    zoom: fields.getAll("zoom"),
    sort: fields.get("sort") ?? "",
    table: fields.get("table") !== "0",
  };
}

/**
 * A comparison of threads is always a graph.
 * @param {View} view
 */
export function listsThreads({ kind, graph, range, baseline }) {
  return kind === THREADS_KIND && !graph && !(range && baseline);
}

/**
 * Defaults are left out.
 * @param {View} view
 */
export function formatView(view) {
  const spell = (/** @type {Range | null} */ range) =>
    range && !view.seconds && `${range.from}-${range.to}`;
  const plain = {
    kind: view.kind !== CPU_KIND && view.kind,
    range: spell(view.range),
    baseline: spell(view.baseline),
    at: view.atEnd && "end",
    seconds: view.seconds,
    type: view.sampleType,
    search: view.search,
    inverted: view.inverted && "1",
    native: view.hidesNative && "0",
    graph: view.graph && "1",
    sort: view.sort,
    table: !view.table && "0",
  };
  const fields = new URLSearchParams();
  for (const [name, value] of Object.entries(plain)) if (value) fields.set(name, String(value));
  for (const [key, value] of view.filters) fields.set(FILTER_PREFIX + key, value);
  for (const name of view.zoom) fields.append("zoom", name);
  return `#${fields}`;
}
