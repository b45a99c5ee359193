// Shows fetched profiles as a view asks: the toolbar, the flame graph and the table.

import { showBreadcrumbs } from "./breadcrumbs.js";
import { colorByChange, colorByModule } from "./colors.js";
import { describeBox } from "./details.js";
import { find, make } from "./dom.js";
import { showFilters, typeIndexOf } from "./filters.js";
import { FlameGraph } from "./flame-graph.js";
import { formatChange, formatCount, formatShare, formatValue } from "./format.js";
import { showFunctionTable } from "./function-table.js";
import { showLegend } from "./legend.js";
import { hideNotice, showNotice } from "./notice.js";
import { matchedStacks, search } from "./search.js";
import { magnitudeOf, selectStacks, sumByFunction } from "./stacks.js";
import { isDark } from "./theme.js";
import { hideTooltip } from "./tooltip.js";
import { buildTree, followPath, pathOf } from "./tree.js";

/** @import { Scene } from "./flame-paint.js" */
/** @import { Source } from "./source.js" */
/** @import { TreeNode } from "./tree.js" */
/** @import { ChangeView, View } from "./view.js" */

/**
 * The costly part of showing a view, which zooming, searching and sorting leave as it is.
 * @param {Source} source
 * @param {View} view
 */
function analyze({ profile, baseline }, view) {
  const typeIndex = typeIndexOf(profile, view);
  const stacks = selectStacks(profile, baseline, typeIndex, view.filters);
  return {
    stacks,
    root: buildTree(stacks, view.inverted),
    functions: sumByFunction(stacks),
    magnitude: magnitudeOf(stacks),
    unit: profile.sampleTypes[typeIndex].unit,
    mainModule: profile.mainModule,
    inverted: view.inverted,
    isComparison: Boolean(baseline),
    isDifference: baseline?.file === profile.file,
    hasNegatives: stacks.some((stack) => stack.value < 0),
  };
}

/** @typedef {ReturnType<typeof analyze>} Analysis */

/**
 * @param {Source} source
 * @param {Analysis} analysis
 */
function showComments({ profile, baseline }, { hasNegatives }) {
  const own = profile.comments;
  const comments = [
    ...own,
    ...(baseline?.comments ?? [])
      .filter((text) => !own.includes(text))
      .map((text) => `Baseline: ${text}`),
    ...(hasNegatives
      ? ["Some values fell. Widths show the size of a change in either direction."]
      : []),
  ];
  find("comments", HTMLElement).replaceChildren(...comments.map((text) => make("li", {}, text)));
}

/**
 * Searches, and says what share matched.
 * @param {string} query
 * @param {Analysis} analysis
 */
function showSearch(query, { functions, stacks, magnitude }) {
  const output = find("matched", HTMLOutputElement);
  output.value = "";
  try {
    const matches = search(query, functions.keys());
    if (!matches) return null;
    const share = formatShare(magnitudeOf(matchedStacks(stacks, matches)), magnitude);
    output.value = matches.size
      ? `${share} in ${formatCount(matches.size, "function")}`
      : "No match";
    return matches;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    output.value = "Invalid pattern";
    return null;
  }
}

/**
 * @param {TreeNode} zoomed
 * @param {Analysis} analysis
 */
function showTotal({ total, baselineTotal, parent }, { unit, magnitude, isComparison }) {
  const parts = [formatValue(total, unit)];
  if (parent) parts.push(`${formatShare(total, magnitude)} of all`);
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
    find("panes", HTMLElement).hidden = true;
    for (const id of ["filters", "comments", "matched"]) find(id, HTMLElement).replaceChildren();
  }

  /**
   * @param {Source} source
   * @param {View} view
   */
  show(source, view) {
    const inputs = [source, view.sampleType, view.inverted, JSON.stringify([...view.filters])];
    const analysis = this.#analyzed(inputs, () => analyze(source, view));
    if (analysis !== this.#analysis) {
      this.#analysis = analysis;
      showFilters(source, view, this.#change);
      showComments(source, analysis);
    }
    const matches = this.#searched([analysis, view.search], () =>
      showSearch(view.search, analysis),
    );
    find("panes", HTMLElement).hidden = analysis.stacks.length === 0;
    if (analysis.stacks.length === 0) return this.#explainEmpty(source, view);

    hideNotice();
    const colorOf = this.#colored([analysis, isDark()], () => {
      showLegend(analysis);
      return analysis.isComparison ? colorByChange() : colorByModule(analysis.mainModule);
    });
    find("table-pane", HTMLElement).hidden = !view.table;
    this.#tabulated([colorOf, view.search, view.sort], () =>
      showFunctionTable(analysis, matches, view, this.#change),
    );
    const zoomed = followPath(analysis.root, view.zoom);
    showBreadcrumbs(zoomed, this.#zoom);
    showTotal(zoomed, analysis);
    this.#graph.show({ zoomed, colorOf, matches });
  }

  /**
   * @param {Source} source
   * @param {View} view
   */
  #explainEmpty({ profile }, view) {
    if (view.filters.size > 0 && profile.samples.length > 0) {
      const run = () => this.#change({ filters: new Map() });
      showNotice("Nothing passes the filters", "No sample has these labels.", {
        label: "Clear filters",
        run,
      });
    } else if (profile.durationSeconds > 0) {
      showNotice("No samples", "Nothing was sampled in this time. Try a longer or a busier one.");
    } else {
      showNotice("No samples", "The program has done nothing of this kind so far.");
    }
  }
}
