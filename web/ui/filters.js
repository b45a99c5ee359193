// The menus that choose a sample type, and a value for each label.

import { find, make, refill } from "./dom.js";
import { formatShare } from "./format.js";
import { THREADS_KIND } from "./view.js";

/** @import { Profile, Sample } from "./profile.js" */
/** @import { Source } from "./source.js" */
/** @import { ChangeView, View } from "./view.js" */

const TITLES = new Map([
  ["thread", "Thread"],
  ["pid", "Process"],
  ["state", "State"],
  ["bytes", "Size"],
]);

/**
 * @param {string} title
 * @param {string[]} choices
 * @param {number} selectedIndex
 * @param {(index: number) => void} onChoose
 */
function menu(title, choices, selectedIndex, onChoose) {
  const select = make("select", {
    ariaLabel: title,
    onchange: () => onChoose(select.selectedIndex),
  });
  for (const choice of choices) select.append(make("option", {}, choice));
  select.selectedIndex = selectedIndex;
  return make("label", { className: "menu" }, make("span", {}, title), select);
}

/**
 * @param {Sample[]} samples
 * @param {string} key
 * @param {number} typeIndex
 */
function sumByLabel(samples, key, typeIndex) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const { labels, values } of samples) {
    const value = labels.get(key) ?? "";
    sums.set(value, (sums.get(value) ?? 0) + Math.abs(values[typeIndex]));
  }
  return sums;
}

/**
 * @param {string} key
 * @param {Source} source
 * @param {number} typeIndex
 * @param {View} view
 * @param {ChangeView} change
 */
function labelMenu(key, { profile, baseline }, typeIndex, view, change) {
  const sums = sumByLabel(profile.samples, key, typeIndex);
  const whole = [...sums.values()].reduce((a, b) => a + b, 0);
  const chosen = view.filters.get(key);
  const others = [...sumByLabel(baseline?.samples ?? [], key, typeIndex).keys(), chosen];
  for (const value of others) if (value !== undefined && !sums.has(value)) sums.set(value, 0);
  const entries = [...sums].sort((a, b) => b[1] - a[1]);
  const choices = entries.map(
    ([value, sum]) => `${value || "(none)"} · ${formatShare(sum, whole)}`,
  );
  const selectedIndex = 1 + entries.findIndex(([value]) => value === chosen);
  const element = menu(TITLES.get(key) ?? key, ["All", ...choices], selectedIndex, (index) => {
    const filters = new Map(view.filters);
    if (index === 0) filters.delete(key);
    else filters.set(key, entries[index - 1][0]);
    change({ filters });
  });
  element.classList.toggle("active", chosen !== undefined);
  return element;
}

/**
 * The view's sample type if the profile has it, else the profile's default.
 * @param {Profile} profile
 * @param {View} view
 */
export function typeIndexOf({ sampleTypes, defaultSampleType }, view) {
  const names = sampleTypes.map((type) => type.name);
  return Math.max(
    0,
    names.indexOf(names.includes(view.sampleType) ? view.sampleType : defaultSampleType),
  );
}

/**
 * @param {Source} source
 * @param {View} view
 * @param {ChangeView} change
 */
export function showFilters(source, view, change) {
  const { profile, baseline } = source;
  const typeIndex = typeIndexOf(profile, view);
  const types = profile.sampleTypes.map((type) => type.name);
  const keys = new Set(view.filters.keys());
  for (const { labels } of [...profile.samples, ...(baseline?.samples ?? [])]) {
    for (const key of labels.keys()) keys.add(key);
  }
  const ordered = new Set([...TITLES.keys(), ...[...keys].sort()].filter((key) => keys.has(key)));
  refill(find("filters", HTMLElement), [
    ...(types.length > 1 && view.kind !== THREADS_KIND
      ? [menu("Show", types, typeIndex, (index) => change({ sampleType: types[index] }))]
      : []),
    ...[...ordered].map((key) => labelMenu(key, source, typeIndex, view, change)),
  ]);
}
