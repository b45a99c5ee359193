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
 * @typedef {object} Run One life of the program, in Unix seconds.
 * @property {number} pid
 * @property {number} start
 * @property {number} end the present, while it runs
 * @property {string} ending
 * @property {number} [status] if it exited
 * @property {number} [signal] if one ended it
 *
 * @typedef {object} Usage A stretch of the timeline, in whole Unix seconds by the server's clock.
 * @property {number} from
 * @property {number} to
 * @property {number} step the seconds in each point
 * @property {number} oldest that is held, whatever the stretch
 * @property {number[]} cpu_ns
 * @property {(number | null)[]} waiting_ns
 * @property {number[]} memory_bytes
 * @property {Run[]} runs oldest first
 *
 * @typedef {Record<string, string | number>} Query
 */

/** For the routes that answer at once. A stopped program accepts a connection and says nothing. */
const PROMPT_SECONDS = 5;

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
 * Returns the whole body, or throws an error whose message is fit to show.
 * @param {string} route
 * @param {Query} [query]
 * @param {{ seconds?: number, signal?: AbortSignal }} [limits]
 */
export async function request(route, query, { seconds = PROMPT_SECONDS, signal } = {}) {
  const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000));
  let response, body;
  try {
    response = await fetch(routeUrl(route, query), {
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      cache: "no-store",
    });
    body = await response.blob();
  } catch (cause) {
    const guess = timeout.aborted ? "be stopped, or too busy" : "have ended";
    throw new Error(`The profiler does not answer. The program may ${guess}.`, { cause });
  }
  if (response.ok) return body;
  // Anything but plain text is a proxy's error page.
  const reason = body.type.startsWith("text/plain") ? (await body.text()).trim() : "";
  throw new Error(reason || `The server answered ${response.status} ${response.statusText}`);
}

/** @returns {Promise<Status>} */
export async function fetchStatus() {
  return JSON.parse(await (await request("status")).text());
}

/**
 * Behind `pprofd serve`, a service of an earlier release gives only `start` and `cpu_ns`.
 * @param {Query} query
 * @returns {Promise<Usage>}
 */
export async function fetchUsage(query) {
  const answer = JSON.parse(await (await request("timeline", query)).text());
  const { start, step = 1, oldest = start, cpu_ns } = answer;
  const { waiting_ns = [], memory_bytes = [], runs = [] } = answer;
  const from = Math.round(start);
  const to = from + step * cpu_ns.length;
  return { from, to, step, oldest: Math.round(oldest), cpu_ns, waiting_ns, memory_bytes, runs };
}

/** Whether a request without the browser's credentials is refused. */
export async function needsToken() {
  const answer = fetch(routeUrl("status"), {
    method: "HEAD",
    credentials: "omit",
    cache: "no-store",
    signal: AbortSignal.timeout(PROMPT_SECONDS * 1000),
  });
  return answer.then(
    ({ status }) => status === 401,
    () => false,
  );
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
