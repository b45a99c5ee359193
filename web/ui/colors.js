// The colours drawn on canvases. Those of the page around them are in base.css.

import { isDark } from "./theme.js";

/** @import { Func } from "./profile.js" */

const LIGHT = {
  text: "#1b1f27",
  faintText: "#667085",
  grid: "#e8eaee",
  faded: "#e9ebef",
  slivers: "#cfd4dc",
  marker: "#c9ced8",
  cpu: "#f08a4b",
  waiting: "#a796e0",
  memory: "#5cb8a5",
  selection: "#d9480f",
  baseline: "#2b6fdb",
  bad: "#c62f21",
};
/** @type {typeof LIGHT} */
const DARK = {
  text: "#f4f5f7",
  faintText: "#98a1b3",
  grid: "#272c36",
  faded: "#262b34",
  slivers: "#3d4452",
  marker: "#4a5262",
  cpu: "#d9773c",
  waiting: "#7d6cc0",
  memory: "#3a9482",
  selection: "#ff9a5c",
  baseline: "#6aa5ff",
  bad: "#ff8577",
};

const MAIN_HUE = 24;
const LIBRARY_HUES = [208, 152, 268, 48, 182, 332, 92, 236, 300, 0];
const GROWN_HUE = 6;
const SHRUNK_HUE = 214;
const SHADES = 5;
const CHANGE_STEPS = 12;

/** @type {Map<string, number>} Given out on first sight, so a module keeps its hue. */
const libraryHues = new Map();

export function palette() {
  return isDark() ? DARK : LIGHT;
}

/**
 * @param {string} module
 * @param {string} mainModule
 * @param {number} [shade] from -2 to 2
 */
export function moduleColor(module, mainModule, shade = 0) {
  if (!module) return palette().marker;
  const isMain = module === mainModule;
  if (!isMain && !libraryHues.has(module)) {
    libraryHues.set(module, LIBRARY_HUES[libraryHues.size % LIBRARY_HUES.length]);
  }
  const hue = (isMain ? MAIN_HUE : (libraryHues.get(module) ?? 0)) + 3 * shade;
  return isDark()
    ? `hsl(${hue} ${isMain ? 60 : 42}% ${35 + shade}%)`
    : `hsl(${hue} ${isMain ? 92 : 62}% ${75 + shade}%)`;
}

/**
 * Colours functions by module, in shades that tell neighbours apart. Good for one theme.
 * @param {string} mainModule
 * @returns {(node: { func: Func }) => string}
 */
export function colorByModule(mainModule) {
  /** @type {Map<Func, string>} */
  const known = new Map();
  return ({ func }) => {
    let color = known.get(func);
    if (!color) {
      let hash = 0;
      for (let i = 0; i < func.name.length; i++) hash = (hash * 33 + func.name.charCodeAt(i)) >>> 0;
      color = moduleColor(func.module, mainModule, (hash % SHADES) - (SHADES >> 1));
      known.set(func, color);
    }
    return color;
  };
}

/** @param {number} change from -1 (gone) through 0 (the same) to 1 (new) */
export function changeColor(change) {
  const hue = change > 0 ? GROWN_HUE : SHRUNK_HUE;
  const size = Math.abs(change);
  return isDark()
    ? `hsl(${hue} ${4 + 58 * size}% ${27 + 15 * size}%)`
    : `hsl(${hue} ${6 + 82 * size}% ${87 - 17 * size}%)`;
}

/**
 * Colours boxes by how they differ from the baseline. Good for one theme.
 * @returns {(node: { total: number, baselineTotal: number, weight: number }) => string}
 */
export function colorByChange() {
  const colors = Array.from({ length: 2 * CHANGE_STEPS + 1 }, (_, step) =>
    changeColor(step / CHANGE_STEPS - 1),
  );
  return ({ total, baselineTotal, weight }) =>
    colors[Math.round(((total - baselineTotal) / weight + 1) * CHANGE_STEPS)];
}
