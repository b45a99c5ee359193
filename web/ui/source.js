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
  return { profile, baseline };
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
