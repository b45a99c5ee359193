// Fetches the profiles that a view asks for, and saves them as files.

import { make } from "./dom.js";
import { decodeProfile } from "./profile.js";
import { messageOf, request } from "./server.js";

/** @import { Profile } from "./profile.js" */
/** @import { Query } from "./server.js" */
/** @import { View } from "./view.js" */

/**
 * @typedef {Profile & { file: Blob }} Fetched
 * @typedef {{ profile: Fetched, baseline?: Fetched }} Source
 */

const DOWNLOAD_GRACE_MS = 60_000;
/** `go tool pprof -diff_base` gives this label to the base's samples, and negates them. */
const DIFF_BASE_LABEL = "pprof::base";

/**
 * The view's own query, then its baseline's if it has one.
 * @param {View} view
 * @returns {Query[]}
 */
function queriesOf({ seconds, range, baseline }) {
  if (seconds) return [{ seconds }];
  if (!range) return [{}];
  return baseline ? [range, baseline] : [range];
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
 * @returns {Source}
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
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<Source>}
 */
export async function fetchSource(view, signal) {
  const [profile, baseline] = await Promise.all(
    queriesOf(view).map(async (query) => {
      const response = await request(view.kind, { ...query, full: 1 }, signal);
      try {
        const file = await response.blob();
        return { ...(await decodeProfile(file)), file };
      } catch (cause) {
        throw new Error(`The answer is not a readable profile: ${messageOf(cause)}`, { cause });
      }
    }),
  );
  signal.throwIfAborted();
  return baseline ? { profile, baseline } : separateBase(profile);
}

/**
 * Saves the very bytes that are on show, since a recording cannot be asked for twice.
 * @param {Fetched} profile
 * @param {string} name
 */
export function download(profile, name) {
  const time = new Date(profile.unixSeconds * 1000).toISOString().replace(/[-:]|\.\d+/g, "");
  const href = URL.createObjectURL(profile.file);
  make("a", { href, download: `${name.replace(/[^\w.-]+/g, "_")}-${time}.pb.gz` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_GRACE_MS);
}
