// Requests to the profiler. Every URL is relative to the page, so that a path prefix works, and
// repeats the page's `target`, by which one port serves many programs.

/**
 * @typedef {object} Kind
 * @property {string} route
 * @property {string} description
 * @property {boolean} windowed recorded over some seconds
 * @property {boolean} cumulative counted since the program started
 * @property {string | null} flag the option that switches it on
 * @property {boolean} on
 *
 * @typedef {object} Status
 * @property {string} name
 * @property {number} pid
 * @property {string[]} command_line
 * @property {string} version
 * @property {number} hz
 * @property {number} history_seconds
 * @property {boolean} [past] whether a store or a file answers, and no live program
 * @property {Kind[]} profiles
 * @property {Record<string, number>} counters by `metric{labels}`
 *
 * @typedef {object} Usage CPU use over the history
 * @property {number} start whole Unix seconds, by the server's clock
 * @property {number[]} cpu_ns one for each second
 *
 * @typedef {Record<string, string | number>} Query
 */

/**
 * @param {string} route
 * @param {Query} [query]
 */
export function routeUrl(route, query = {}) {
  const url = new URL(route, location.href);
  // fetch refuses a URL with credentials; the browser repeats them by itself.
  url.username = url.password = "";
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  const target = new URLSearchParams(location.search).get("target");
  if (target !== null) url.searchParams.set("target", target);
  return url.href;
}

/**
 * Throws an error whose message is fit to show.
 * @param {string} route
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 */
export async function request(route, query, signal) {
  const response = await fetch(routeUrl(route, query), { signal, cache: "no-store" }).catch(
    (cause) => {
      throw new Error("The profiler does not answer. The program may have ended.", { cause });
    },
  );
  if (response.ok) return response;
  // Anything but plain text is a proxy's error page.
  const isPlain = response.headers.get("Content-Type")?.startsWith("text/plain");
  const reason = isPlain ? (await response.text()).trim() : "";
  throw new Error(reason || `The server answered ${response.status} ${response.statusText}`);
}

/** @returns {Promise<Status>} */
export async function fetchStatus() {
  return (await request("status")).json();
}

/** @returns {Promise<Usage>} */
export async function fetchUsage() {
  const { start, cpu_ns } = await (await request("timeline")).json();
  return { start: Math.round(start), cpu_ns };
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Runs a task again and again, one run at a time, resting while the page is out of sight.
 * @param {() => Promise<void>} task
 * @param {number} pauseMs
 */
export function poll(task, pauseMs) {
  setTimeout(async () => {
    if (!document.hidden) await task();
    poll(task, pauseMs);
  }, pauseMs);
}
