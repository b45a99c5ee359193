// What to ask for to show a view, how to read the answers, and saving them as files.

import { make } from "./dom.js";
import { decodeProfile } from "./profile.js";
import { messageOf } from "./server.js";
import { readDump } from "./thread-dump.js";
import { HEAP_KIND, THREADS_KIND, WALL_KIND } from "./view.js";

/** @import { Profile } from "./profile.js" */
/** @import { Query } from "./server.js" */
/** @import { Take } from "./takes.js" */
/** @import { Dump } from "./thread-dump.js" */
/** @import { View } from "./view.js" */

/**
 * @typedef {Profile & { file: Blob }} Fetched
 *
 * @typedef {object} Source
 * @property {string} name for its downloads
 * @property {Fetched} profile
 * @property {Fetched} [baseline]
 * @property {Dump & { file: Blob }} [dump] of live threads
 * @property {boolean} isWindow covers a stretch of time, and not a moment or all since the start
 * @property {boolean} [spansRuns] covers more than one run of the program
 * @property {boolean} [isMoment] of the heap, in the past
 */

const DOWNLOAD_GRACE_MS = 60_000;
/** `go tool pprof -diff_base` gives this label to the base's samples, and negates them. */
const DIFF_BASE_LABEL = "pprof::base";
const PARTLY_HELD = "only part of the window is held";

/**
 * No history is kept of threads, but wall time shows where they were.
 * @param {View} view
 */
export function routeOf({ kind, range }) {
  return kind === THREADS_KIND && range ? WALL_KIND : kind;
}

/**
 * The view's own query, then its baseline's or its thread dump's if it has one.
 * @param {View} view
 * @param {boolean} [hasLiveThreads]
 * @returns {Query[]}
 */
export function queriesOf({ kind, seconds, range, baseline, atEnd }, hasLiveThreads) {
  if (seconds) return [{ seconds, full: 1 }];
  if (!range)
    return kind === THREADS_KIND && hasLiveThreads ? [{ full: 1 }, { debug: 2 }] : [{ full: 1 }];
  return (baseline ? [range, baseline] : [range]).map(({ from, to }) => ({
    ...(kind === HEAP_KIND && atEnd ? {} : { from }),
    to,
    full: 1,
  }));
}

/**
 * Views with equal keys show the same profiles.
 * @param {View} view
 */
export function sourceKey(view) {
  return JSON.stringify([view.kind, queriesOf(view)]);
}

/**
 * A difference is shown as a comparison of the two profiles that it was made from.
 * @param {Fetched} profile
 * @returns {Pick<Source, "profile" | "baseline">}
 */
function separateBase(profile) {
  /** @type {Profile["samples"]} */
  const own = [];
  /** @type {Profile["samples"]} */
  const base = [];
  for (const sample of profile.samples) {
    const isBase = sample.labels.get(DIFF_BASE_LABEL) === "true";
    sample.labels.delete(DIFF_BASE_LABEL);
    if (isBase) base.push({ ...sample, values: sample.values.map((value) => -value) });
    else own.push(sample);
  }
  if (base.length === 0) return { profile };
  return { profile: { ...profile, samples: own }, baseline: { ...profile, samples: base } };
}

/**
 * @param {Blob} file
 * @param {Query} query
 * @returns {Promise<Fetched>}
 */
async function readAnswer(file, { from, to }) {
  const profile = await decodeProfile(file).catch((cause) => {
    throw new Error(`The answer is not a readable profile: ${messageOf(cause)}`, { cause });
  });
  // Ranges are whole seconds, and a program starts partway through its first.
  const isWhole = Number(to) - Number(from) - profile.durationSeconds < 1;
  const comments = profile.comments.filter((text) => !(isWhole && text.startsWith(PARTLY_HELD)));
  // A moment has no length to be scaled by.
  return { ...profile, comments, file, ...(to && !from && { durationSeconds: 0 }) };
}

/**
 * @param {Take} take
 * @returns {Promise<Source>}
 */
export async function decodeSource({ name, files, queries }) {
  const [first, second] = await files;
  const profile = await readAnswer(first, queries[0]);
  const isWindow = "seconds" in queries[0] || "from" in queries[0];
  const source = { name, isWindow, isMoment: !isWindow && "to" in queries[0] };
  if (!second) return { ...source, ...separateBase(profile) };
  if (queries[1].debug)
    return { ...source, profile, dump: { ...readDump(await second.text()), file: second } };
  return { ...source, profile, baseline: await readAnswer(second, queries[1]) };
}

/**
 * @param {Blob} file
 * @param {string} name
 * @param {string} extension
 */
export function saveFile(file, name, extension) {
  const href = URL.createObjectURL(file);
  make("a", { href, download: `${name.replace(/[^\w.-]+/g, "_")}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_GRACE_MS);
}

/**
 * Saves the very bytes that are on show, since a recording cannot be asked for twice.
 * @param {{ file: Blob, unixSeconds: number }} profile
 * @param {string} name
 */
export function download(profile, name, extension = "pb.gz") {
  const time = new Date(profile.unixSeconds * 1000).toISOString().replace(/[-:]|\.\d+/g, "");
  saveFile(profile.file, `${name}-${time}`, extension);
}
