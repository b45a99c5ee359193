// Times the flame-graph page on profiles of 100,000 nodes, in headless Chromium without a GPU.
// Run `npm ci`, then `node bench/page.js`. It fails if a median misses its target.
//
// A redraw is the page's whole response to zooming out to the full graph, up to reading back a
// pixel, which makes the browser finish drawing. A search also matches and refills the table.
// It also times opening a link to a whole week, until the timeline's oldest part is drawn.

import { AXIS_WIDTH, launchBrowser, waitForGraph } from "../tests/browser/browser.js";
import { CPU_TYPES, serveCanned, START, timelineOf, WEEK } from "../tests/browser/canned.js";
import { encodeProfile } from "../tests/browser/encode.js";

const NODES = 100_000;
const FUNCTIONS = 5000;
const TARGET_MS = 50;
const WEEK_TARGET_MS = 1000;
const WEEK_RUNS = 100;
const ROUNDS = 21;
const VIEWPORT = { width: 1920, height: 1080 };

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;

function randomFrame() {
  const number = Math.floor(random() * FUNCTIONS);
  return `lib${number % 6}.so!service::handler_${number}`;
}

/** Like a large server: stacks branch off earlier ones, and a few are much heavier. */
function branchingStacks() {
  const stacks = [["main"]];
  const nodes = new Set(["main"]);
  while (nodes.size < NODES) {
    const donor = stacks[Math.floor(random() * stacks.length)];
    const stack = donor.slice(0, Math.ceil(Math.sqrt(random()) * donor.length));
    for (let more = 1 + random() * 12; more > 1; more--) {
      stack.push(randomFrame());
      nodes.add(stack.join(";"));
    }
    stacks.push(stack);
  }
  return stacks.map((stack) => [stack, Math.ceil(random() ** -0.8)]);
}

/** Equal towers that fill the window, so that no box in sight can be skipped. */
function towers(count) {
  return Array.from({ length: count }, (_, tower) => [
    [`tower_${tower}`, ...Array.from({ length: NODES / count - 1 }, randomFrame)],
    1,
  ]);
}

const SHAPES = {
  branching: branchingStacks(),
  "thinnest boxes": towers(625),
  "most labels": towers(40),
};

/** Runs in the page. Returns each action's times in milliseconds. */
async function timeActions(rounds) {
  const canvas = document.getElementById("flames-canvas");
  const search = document.getElementById("search");
  const zoomIn = () => {
    const { left, top } = canvas.getBoundingClientRect();
    canvas.dispatchEvent(new MouseEvent("click", { clientX: left + 1, clientY: top + 50 }));
    if (!location.hash.includes("zoom")) throw new Error("the click did not zoom");
  };
  const actions = {
    redraw: { prepare: zoomIn, act: () => document.querySelector("#breadcrumbs button").click() },
    search: {
      act(round) {
        search.value = `handler_${round % 9}`;
        search.dispatchEvent(new Event("input"));
      },
    },
  };
  // Reading from the page's own canvas would make the browser draw it differently.
  const probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const times = {};
  for (const [name, { prepare, act }] of Object.entries(actions)) {
    times[name] = [];
    for (let round = 0; round < rounds; round++) {
      prepare?.();
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      const start = performance.now();
      act(round);
      probe.drawImage(canvas, 0, 0);
      probe.getImageData(0, 0, 1, 1);
      times[name].push(performance.now() - start);
    }
  }
  return times;
}

async function measure(browser, stacks) {
  const samples = stacks.map(([stack, count]) => [stack.join(";"), [count, count * 1e7]]);
  const server = await serveCanned({
    profile: encodeProfile({ types: CPU_TYPES, samples, seconds: 60 }),
  });
  const page = await browser.newPage({ viewport: VIEWPORT });
  const start = performance.now();
  await page.goto(`${server.url}ui`);
  await waitForGraph(page);
  const row = { "first load": Math.round(performance.now() - start) };
  for (const [name, times] of Object.entries(await page.evaluate(timeActions, ROUNDS))) {
    times.sort((a, b) => a - b);
    row[name] = Math.round(times[ROUNDS >> 1]);
    row[`worst ${name}`] = Math.round(times.at(-1));
  }
  await page.close();
  server.close();
  return row;
}

/** Runs in the page. Returns the time since its navigation began, once the first lane has a bar. */
async function timeOldestBar(x) {
  for (;;) {
    const canvas = document.getElementById("timeline");
    const column = canvas.getContext("2d").getImageData(x, 0, 1, 1 + canvas.height / 4).data;
    if (column.filter((byte, i) => i % 4 === 3 && byte === 255).length > 10)
      return performance.now();
    await new Promise(requestAnimationFrame);
  }
}

async function measureWeek(browser) {
  const runs = Array.from({ length: WEEK_RUNS }, (_, i) => {
    const [start, end] = [i, i + 1].map((n) => START + (n * WEEK) / WEEK_RUNS);
    return { pid: i + 1, start, end, ending: "exited", status: 0 };
  });
  const server = await serveCanned({
    timeline: timelineOf(WEEK, runs, () => [1 + random(), 8 * random(), 2 ** 30 * random()]),
    profile: encodeProfile({ types: CPU_TYPES, samples: [["main", [1, 1e7]]], seconds: WEEK }),
  });
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const page = await browser.newPage({ viewport: VIEWPORT });
    await page.goto(`${server.url}ui#range=${START}-${START + WEEK}`);
    times.push(await page.evaluate(timeOldestBar, AXIS_WIDTH + 5));
    await page.close();
  }
  server.close();
  return Math.round(times.sort((a, b) => a - b)[ROUNDS >> 1]);
}

const browser = await launchBrowser();
const rows = {};
for (const [shape, stacks] of Object.entries(SHAPES)) rows[shape] = await measure(browser, stacks);
console.log(`Milliseconds (medians of ${ROUNDS}), ${NODES} nodes, Chromium ${browser.version()}`);
console.table(rows);
const weekMs = await measureWeek(browser);
console.log(`A week's timeline opens in ${weekMs} ms.`);
await browser.close();
if (weekMs >= WEEK_TARGET_MS) {
  console.error(`The week took ${WEEK_TARGET_MS} ms or more.`);
  process.exitCode = 1;
}
if (Object.values(rows).some((row) => row.redraw >= TARGET_MS)) {
  console.error(`A redraw took ${TARGET_MS} ms or more.`);
  process.exitCode = 1;
}
