// Serves the page's source with made-up data, for figures that must be exact and for states that
// a live program cannot be put in at will.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const SOURCE = new URL("../../web/ui/", import.meta.url);
const TYPES = { css: "text/css", html: "text/html", js: "text/javascript", svg: "image/svg+xml" };

/** Years from the browser's clock, which the page must not consult. */
export const START = 1_000_000_000;
export const WEEK = 7 * 86400;
export const CPU_TYPES = ["samples/count", "cpu/nanoseconds"];

export function kind(route, traits) {
  return {
    route,
    description: `About ${route}.`,
    windowed: false,
    cumulative: false,
    flag: null,
    on: true,
    ...traits,
  };
}

export function status(changes) {
  return {
    name: "app",
    pid: 42,
    command_line: ["app"],
    version: "1.0",
    hz: 100,
    history_seconds: 900,
    profiles: [kind("profile", { windowed: true })],
    counters: {},
    ...changes,
  };
}

export const EVERY_KIND = status({
  profiles: [
    kind("profile", { windowed: true }),
    kind("wall", { windowed: true }),
    kind("threads"),
    kind("heap", { cumulative: true }),
    kind("mutex", { cumulative: true }),
  ],
});

/**
 * The timeline route of a store that holds some seconds from START on. `usageAt` gives a second's
 * cores, waiting threads and bytes; a longer step has the figures of its first.
 */
export function timelineOf(seconds, runs, usageAt = () => [0.5, 1, 1 << 20]) {
  return (query) => {
    const isLatest = !query.has("to");
    const from = Math.max(0, isLatest ? seconds - 900 : query.get("from") - START);
    const to = Math.min(seconds, isLatest ? seconds : query.get("to") - START);
    const step = Number(query.get("step") ?? 1);
    const length = Math.ceil((to - from) / step);
    const points = Array.from({ length }, (_, i) => usageAt(from + i * step));
    return {
      start: START + from,
      step,
      oldest: START,
      cpu_ns: points.map(([cores]) => Math.round(cores * step * 1e9)),
      waiting_ns: points.map(([, threads]) => Math.round(threads * step * 1e9)),
      memory_bytes: points.map(([, , bytes]) => bytes),
      runs,
    };
  };
}

/** Listens on a free port of loopback, without keeping a failed run from ending. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  const close = () => server.close().closeAllConnections();
  return { origin: `http://127.0.0.1:${server.address().port}`, close };
}

async function sendFile(route, response) {
  const name = { "": "index.html", ui: "explorer.html" }[route] ?? route.slice("ui/".length);
  response.setHeader("Content-Type", TYPES[name.split(".").at(-1)]);
  response.setHeader("Content-Security-Policy", "default-src 'self'; form-action 'none'");
  response.end(await readFile(new URL(name, SOURCE)));
}

/**
 * A route is bytes, a JSON value or an Error, or a function from the query to a promise of one.
 * Data requests are kept in `requests`.
 */
export async function serveCanned(overrides) {
  const routes = {
    status: status(),
    timeline: { start: START, cpu_ns: Array(100).fill(5e8) },
    threads: Buffer.from("0 threads\n"),
    ...overrides,
  };
  const requests = [];
  const { origin, close } = await listen(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, origin);
    const route = pathname.replace("/debug/pprof/", "");
    if (/^(|ui|ui\/[\w-]+\.\w+)$/.test(route)) return sendFile(route, response);
    requests.push({ route, query, closed: once(response, "close") });
    const entry = routes[route] ?? new Error("no such route");
    const answer = typeof entry === "function" ? await entry(query) : entry;
    if (answer instanceof Error)
      response.writeHead(400, { "Content-Type": "text/plain" }).end(answer.message);
    else response.end(Buffer.isBuffer(answer) ? answer : JSON.stringify(answer));
  });
  return { url: `${origin}/debug/pprof/`, routes, requests, close };
}
