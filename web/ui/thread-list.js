// The list of threads: deadlocks first, then each thread's state, awaited mutex and stack.

import { find, make } from "./dom.js";
import { formatCount, formatSeconds, formatValue, NS_PER_SECOND } from "./format.js";
import { nameElement, pathElement } from "./names.js";
import { matcherOf } from "./search.js";
import { passes } from "./stacks.js";
import { describeThread } from "./thread-dump.js";
import { amountOf, groupThreads, threadsOf } from "./thread-groups.js";

/** @import { Source } from "./source.js" */
/** @import { Thread, ThreadFrame } from "./thread-dump.js" */
/** @import { ChangeView, View } from "./view.js" */

const MAX_GROUPS = 300;
const MAX_NAMES = 3;
const MAX_MEMBERS = 100;
/** With no more groups than this, all their stacks are open. */
const FEW_GROUPS = 3;
const PREVIEW_FRAMES = 8;
const OWN_LABELS = ["thread", "pid", "state"];

/** @type {Map<Thread, HTMLDetailsElement>} */
const cards = new Map();

/**
 * @param {Thread} thread
 * @param {ChangeView} change
 */
function threadLink(thread, change) {
  const onclick = () => {
    if (!cards.has(thread)) change({ search: "", filters: new Map() });
    const card = cards.get(thread);
    if (!card) return;
    card.open = true;
    card.querySelector("summary")?.focus();
    card.scrollIntoView({ block: "nearest" });
  };
  return make("button", { className: "link", onclick }, describeThread(thread));
}

/**
 * @param {Thread} thread
 * @param {ChangeView} change
 */
function waitWords({ mutex = "", holder, holderId }, change) {
  const words = ["waits for mutex ", make("code", {}, mutex)];
  if (holder) words.push(", held by ", threadLink(holder, change));
  else if (holderId) words.push(`, held by thread ${holderId}, which has ended or is not listed`);
  return words;
}

/**
 * @param {Thread[]} cycle
 * @param {ChangeView} change
 */
function deadlockCard(cycle, change) {
  const steps = cycle.map((thread) =>
    make("li", {}, threadLink(thread, change), " ", ...waitWords(thread, change)),
  );
  const title = `Deadlock: a cycle of ${formatCount(cycle.length, "thread")}`;
  return make(
    "section",
    { className: "deadlock" },
    make("h2", {}, title),
    make("ul", {}, ...steps),
  );
}

/**
 * @param {ThreadFrame} frame
 * @param {((name: string) => boolean) | null} matches
 */
function frameRow({ name, place, inlined }, matches) {
  const row = make(
    "li",
    { title: name },
    nameElement(name),
    make("code", { title: place }, pathElement(place)),
  );
  row.classList.toggle("inlined", inlined);
  row.classList.toggle("match", Boolean(matches?.(name)));
  return row;
}

/**
 * @param {string[]} names
 * @param {number} limit
 */
function listNames(names, limit) {
  const rest = names.length - limit;
  return names.slice(0, limit).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/**
 * @param {Thread[]} group
 * @param {string} amount
 */
function summaryOf(group, amount) {
  const [{ id, labels, frames, isDeadlocked }] = group;
  const state = isDeadlocked ? "deadlocked" : labels.get("state") || "unknown";
  const names = [...new Set(group.map((thread) => thread.labels.get("thread") || "unnamed"))];
  const facts = [
    id && (group.length > 1 ? formatCount(group.length, "thread") : `thread ${id}`),
    labels.has("pid") && `pid ${labels.get("pid")}`,
    ...[...labels].filter(([key]) => !OWN_LABELS.includes(key)).map((label) => label.join("=")),
    amount,
  ];
  const mood = isDeadlocked ? "bad" : state.startsWith("run") ? "good" : "";
  const preview = frames.filter((frame) => !frame.inlined).slice(0, PREVIEW_FRAMES);
  return make(
    "summary",
    {},
    make("strong", {}, listNames(names, MAX_NAMES)),
    make("span", { className: `state ${mood}` }, state),
    make("span", { className: "facts faint" }, facts.filter(Boolean).join(" · ")),
    make("span", { className: "preview faint" }, preview.map(({ name }) => name).join(" ‹ ")),
  );
}

/**
 * Its stack is made when it is first opened.
 * @param {Thread[]} group
 * @param {string} amount
 * @param {((name: string) => boolean) | null} matches
 * @param {ChangeView} change
 */
function groupCard(group, amount, matches, change) {
  const [first] = group;
  const card = make("details", { className: "thread" }, summaryOf(group, amount));
  if (first.mutex) card.append(make("p", {}, "It ", ...waitWords(first, change)));
  const stack = make("ol", { ariaLabel: "Stack, innermost first" });
  card.append(stack);
  if (first.id && group.length > 1)
    card.append(
      make("p", { className: "faint" }, listNames(group.map(describeThread), MAX_MEMBERS)),
    );
  const fill = () => stack.append(...first.frames.map((frame) => frameRow(frame, matches)));
  card.addEventListener("toggle", fill, { once: true });
  for (const thread of group) cards.set(thread, card);
  return card;
}

/**
 * Throws SyntaxError for a malformed pattern. Returns what to say of the search.
 * @param {Source} source
 * @param {number} typeIndex
 * @param {View} view
 * @param {ChangeView} change
 */
export function showThreadList({ profile, dump }, typeIndex, view, change) {
  const all = dump?.threads ?? threadsOf(profile, typeIndex);
  const matches = view.search.trim() ? matcherOf(view.search.trim()) : null;
  /** @param {Thread} thread */
  const wordsOf = ({ id, labels, frames }) => [
    String(id),
    ...labels.values(),
    ...frames.map(({ name }) => name),
  ];
  const shown = all.filter(
    (thread) => passes(thread, view.filters) && (!matches || wordsOf(thread).some(matches)),
  );
  const { unit } = profile.sampleTypes[typeIndex];
  /** @param {Thread[]} group */
  const describeAmount = (group) => {
    if (dump) return `${formatSeconds(amountOf(group) / NS_PER_SECOND)} of CPU`;
    return unit === "count"
      ? formatCount(amountOf(group), "thread")
      : formatValue(amountOf(group), unit);
  };
  const holders = new Set(all.map(({ holder }) => holder));
  const groups = groupThreads(shown, holders);
  cards.clear();
  const list = groups.slice(0, MAX_GROUPS).map((group) => {
    const card = groupCard(group, describeAmount(group), matches, change);
    card.open = groups.length <= FEW_GROUPS || holders.has(group[0]) || Boolean(group[0].mutex);
    return card;
  });
  const size = dump ? formatCount(shown.length, "thread") : describeAmount(shown);
  const rest =
    groups.length > list.length ? ` The first ${list.length} are shown; search for the rest.` : "";
  const tally = `${size} in ${formatCount(groups.length, "stack")}.${rest}`;
  find("threads", HTMLElement).replaceChildren(
    ...(dump?.deadlocks ?? []).map((cycle) => deadlockCard(cycle, change)),
    make("p", { className: "tally faint" }, list.length > 0 ? tally : "No thread matches."),
    ...list,
  );
  return matches ? (list.length > 0 ? size : "No match") : "";
}
