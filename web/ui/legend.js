// The key to the flame graph's colours.

import { changeColor, moduleColor } from "./colors.js";
import { find, make, swatch } from "./dom.js";
import { formatShare } from "./format.js";

/** @import { Analysis } from "./results.js" */

const MAX_MODULES = 8;

/** @type {(color: string, ...words: (Node | string)[]) => HTMLElement} */
const entry = (color, ...words) => make("li", {}, swatch(color), ...words);

/** @param {Analysis} analysis */
function moduleEntries({ functions, magnitude, mainModule }) {
  /** @type {Map<string, number>} */
  const modules = new Map();
  for (const [{ module }, { self }] of functions) {
    if (module) modules.set(module, (modules.get(module) ?? 0) + self);
  }
  return [...modules]
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, MAX_MODULES)
    .map(([module, self]) =>
      entry(
        moduleColor(module, mainModule),
        module,
        make("span", { className: "faint", title: "Self" }, formatShare(self, magnitude)),
      ),
    );
}

/** @param {Analysis} analysis */
function changeEntries({ isDifference, isSigned }) {
  if (isSigned)
    return [
      entry(changeColor(1), "grew"),
      entry(changeColor(-1), "shrank"),
      make("li", { className: "faint" }, "Widths show a change's size in either direction."),
    ];
  return [
    entry(changeColor(1), "more than the baseline"),
    entry(changeColor(0), "the same"),
    entry(changeColor(-1), "less"),
    make(
      "li",
      { className: "faint" },
      isDifference
        ? "Widths add both profiles."
        : "Widths add both ranges; the baseline is scaled to the same length.",
    ),
  ];
}

/** @param {Analysis} analysis */
export function showLegend(analysis) {
  const entries =
    analysis.isComparison || analysis.isSigned ? changeEntries(analysis) : moduleEntries(analysis);
  const inlined = make(
    "li",
    { className: "inlined" },
    make("span", { className: "swatch" }),
    "inlined",
  );
  find("legend", HTMLElement).replaceChildren(...entries, inlined);
}
