// What must be known to read a profile rightly: the page's remarks, then the profile's comments.

import { find, make } from "./dom.js";
import { formatValue } from "./format.js";

/** @import { Analysis } from "./results.js" */
/** @import { Source } from "./source.js" */

const list = find("comments", HTMLElement);
const toggle = find("all-comments", HTMLElement);

/** The first few have a line each, until the reader asks for all. */
function showToggle() {
  const isOpen = toggle.ariaExpanded === "true";
  // It takes room from the lines that are measured.
  if (!isOpen) toggle.textContent = "";
  const isCut = [...list.children].some((item) => item.scrollWidth > item.clientWidth);
  const hiddenCount = [...list.children].filter((item) => !item.checkVisibility()).length;
  toggle.hidden = !isOpen && !isCut && hiddenCount === 0;
  toggle.textContent = isOpen ? "Less" : hiddenCount > 0 ? `${hiddenCount} more` : "More";
}

toggle.onclick = () => {
  toggle.ariaExpanded = String(toggle.ariaExpanded !== "true");
  showToggle();
};
addEventListener("resize", showToggle);

export function clearComments() {
  list.replaceChildren();
}

/**
 * @param {Source} source
 * @param {Analysis} analysis
 */
function remarksOn({ profile, spansRuns }, { typeName, isSigned }) {
  const remarks = [];
  if (/^(inuse|alloc)_/.test(typeName) && profile.period !== 1) {
    const rate = profile.period
      ? `, about one in each ${formatValue(profile.period, "bytes")}`
      : "";
    remarks.push(`These are estimates, scaled up from sampled allocations${rate}.`);
  }
  if (isSigned && spansRuns)
    remarks.push("The program restarted in this range. What an ended run held counts as freed.");
  return remarks;
}

/**
 * @param {Source} source
 * @param {Analysis} analysis
 */
export function showComments(source, analysis) {
  const { profile, baseline, dump } = source;
  const own = new Set([
    ...remarksOn(source, analysis),
    ...profile.comments,
    ...(dump?.comments ?? []),
  ]);
  const others = (baseline?.comments ?? []).filter((text) => !own.has(text));
  const comments = [...own, ...others.map((text) => `Baseline: ${text}`)];
  list.replaceChildren(...comments.map((text) => make("li", {}, text)));
  showToggle();
}
