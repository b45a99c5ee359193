// Shows fetched profiles as a view asks: as a flame graph with its tables, or as a list of threads.

import { showBreadcrumbs } from "./breadcrumbs.js";
import { colorByChange, colorByModule } from "./colors.js";
import { clearComments, showComments } from "./comments.js";
import { describeBox } from "./details.js";
import { find } from "./dom.js";
import { explainEmpty } from "./empty.js";
import { showFilters, typeIndexOf } from "./filters.js";
import { FlameGraph } from "./flame-graph.js";
import { formatChange, formatCount, formatShare, formatValue } from "./format.js";
import { showFunctionPanel } from "./function-panel.js";
import { showFunctionTable } from "./function-table.js";
import { showLegend } from "./legend.js";
import { isMixed, withoutNative } from "./native.js";
import { hideNotice } from "./notice.js";
import { exactQuery, isExact, matchedStacks, search } from "./search.js";
import { magnitudeOf, selectStacks, sumByFunction } from "./stacks.js";
import { isDark } from "./theme.js";
import { showThreadList } from "./thread-list.js";
import { showToolbar } from "./toolbar.js";
import { hideTooltip } from "./tooltip.js";
import { buildTree, followPath, pathOf } from "./tree.js";
import { listsThreads } from "./view.js";

/** @import { Scene } from "./flame-paint.js" */
/** @import { Action } from "./notice.js" */
/** @import { Source } from "./source.js" */
/** @import { TreeNode } from "./tree.js" */
/** @import { ChangeView, View } from "./view.js" */

/**
 * The costly part of showing a view, which zooming, searching and sorting leave as it is.
 * @param {Source} source
 * @param {View} view
 */
function analyze({ profile, baseline, isWindow }, view) {
  const typeIndex = typeIndexOf(profile, view);
  const selected = selectStacks(profile, baseline, typeIndex, view.filters);
  const canHideNative = isMixed(profile) || Boolean(baseline && isMixed(baseline));
  const stacks = canHideNative && view.hidesNative ? selected.map(withoutNative) : selected;
  const { name: typeName, unit } = profile.sampleTypes[typeIndex];
  const canFall =
    (isWindow && typeName.startsWith("inuse_")) || stacks.some(({ value }) => value < 0);
  return {
    stacks,
    root: buildTree(stacks, view.inverted),
    functions: sumByFunction(stacks),
    magnitude: magnitudeOf(stacks),
    unit,
    typeIndex,
    typeName,
    canHideNative,
    isCpu: profile.sampleTypes.some(({ name }) => name === "cpu"),
    mainModule: profile.mainModule,
    inverted: view.inverted,
    isComparison: Boolean(baseline),
    isDifference: baseline?.file === profile.file,
    /** The values are themselves changes, which may be of either sign. */
    isSigned: canFall && !baseline,
  };
}

/** @typedef {ReturnType<typeof analyze>} Analysis */

/**
 * Runs a search, and shows what it says of its matches.
 * @param {() => string} work
 */
function showSearch(work) {
  const output = find("matched", HTMLOutputElement);
  try {
    output.value = work();
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    output.value = "Invalid pattern";
  }
}

/**
 * Searches the functions, and says what share matched.
 * @param {string} query
 * @param {Analysis} analysis
 */
function searchFunctions(query, { functions, stacks, magnitude, isComparison }) {
  /** @type {Scene["matches"]} */
  let matches = null;
  showSearch(() => {
    matches = search(query, functions.keys());
    if (!matches?.size) return matches ? "No match" : "";
    const matched = matchedStacks(stacks, matches);
    let share = formatShare(magnitudeOf(matched), magnitude);
    if (isComparison) {
      const before = formatShare(magnitudeOf(matched, "baseline"), magnitudeOf(stacks, "baseline"));
      share += ` (baseline ${before})`;
    }
    return `${share} in ${formatCount(matches.size, "function")}`;
  });
  return matches;
}

/**
 * @param {TreeNode} zoomed
 * @param {Analysis} analysis
 */
function showTotal({ total, baselineTotal, parent }, { unit, magnitude, isComparison, isSigned }) {
  const parts = [(isSigned ? formatChange : formatValue)(total, unit)];
  if (parent) parts.push(`${formatShare(Math.abs(total), magnitude)} of all`);
  if (isComparison) parts.push(`${formatChange(total - baselineTotal, unit)} on the baseline`);
  find("total", HTMLElement).textContent = parts.join(" · ");
}

/**
 * Returns a function that repeats a piece of work only when its inputs have changed.
 * @template T
 * @returns {(inputs: unknown[], work: () => T) => T}
 */
function remembering() {
  /** @type {{ inputs: unknown[], result: T } | undefined} */
  let last;
  return (inputs, work) => {
    if (!last?.inputs.every((input, i) => input === inputs[i])) last = { inputs, result: work() };
    return last.result;
  };
}

export class Results {
  /** @type {Analysis | undefined} */
  #analysis;
  /** @type {ReturnType<typeof remembering<Analysis>>} */
  #analyzed = remembering();
  /** @type {ReturnType<typeof remembering<Scene["matches"]>>} */
  #searched = remembering();
  /** @type {ReturnType<typeof remembering<Scene["colorOf"]>>} */
  #colored = remembering();
  #tabulated = remembering();
  #listed = remembering();
  #change;
  #zoom = (/** @type {TreeNode} */ node) => this.#change({ zoom: pathOf(node) });
  #graph = new FlameGraph(this.#zoom, (box) =>
    this.#analysis ? describeBox(box, this.#analysis) : [],
  );

  /** @param {ChangeView} change */
  constructor(change) {
    this.#change = change;
  }

  /** Takes down all that speaks of the last profile. */
  clear() {
    hideTooltip();
    for (const id of ["panes", "threads"]) find(id, HTMLElement).hidden = true;
    for (const id of ["filters", "matched"]) find(id, HTMLElement).replaceChildren();
    clearComments();
  }

  /**
   * @param {Source} source
   * @param {View} view
   * @param {Action[]} [toThreads] leads to the threads, if there are any to show
   */
  show(source, view, toThreads = []) {
    const { sampleType, inverted, hidesNative, filters } = view;
    const inputs = [source, sampleType, inverted, hidesNative, JSON.stringify([...filters])];
    const analysis = this.#analyzed(inputs, () => analyze(source, view));
    if (analysis !== this.#analysis) {
      this.#analysis = analysis;
      showFilters(source, view, this.#change);
      showComments(source, analysis);
    }
    showToolbar(view, analysis.canHideNative);
    const isEmpty = analysis.stacks.length === 0;
    const isList = listsThreads(view);
    find("panes", HTMLElement).hidden = isEmpty || isList;
    find("threads", HTMLElement).hidden = isEmpty || !isList;
    const matches = this.#searched([analysis, view.search, isList], () =>
      isList ? null : searchFunctions(view.search, analysis),
    );
    if (isEmpty) return explainEmpty(source, analysis, view, this.#change, toThreads);
    hideNotice();
    this.#listed([analysis, view.search, isList], () => {
      if (isList) showSearch(() => showThreadList(source, analysis.typeIndex, view, this.#change));
    });
    if (!isList) this.#showGraph(analysis, matches, view);
  }

  /**
   * @param {Analysis} analysis
   * @param {Scene["matches"]} matches
   * @param {View} view
   */
  #showGraph(analysis, matches, view) {
    const colorOf = this.#colored([analysis, isDark()], () => {
      showLegend(analysis);
      const { isComparison, isSigned, mainModule } = analysis;
      return isComparison || isSigned ? colorByChange() : colorByModule(mainModule);
    });
    find("table-pane", HTMLElement).hidden = !view.table;
    this.#tabulated([colorOf, view.search, view.sort], () => {
      showFunctionPanel(isExact(view.search) ? matches : null, analysis, this.#change);
      showFunctionTable(analysis, matches, view, this.#change);
    });
    const zoomed = followPath(analysis.root, view.zoom);
    showBreadcrumbs(zoomed, this.#zoom);
    showTotal(zoomed, analysis);
    const pick = find("pick", HTMLElement);
    const query = exactQuery(zoomed.func.name);
    pick.hidden = !zoomed.parent || view.search === query;
    pick.onclick = () => this.#change({ search: query });
    this.#graph.show({ zoomed, colorOf, matches });
  }
}
