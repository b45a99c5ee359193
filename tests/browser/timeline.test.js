// The timeline against made-up data: its lanes, its runs, a week of it, and what a range means for
// each kind of profile.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AXIS_WIDTH,
  dragSeconds,
  fragmentOf,
  shownOf,
  textOf,
  waitForGraph,
  waitForText,
} from "./browser.js";
import { cpuProfile, openGraph, PROFILE, REFUSED, tooltipOf } from "./canned-page.js";
import { EVERY_KIND, START, timelineOf, WEEK } from "./canned.js";
import { encodeProfile } from "./encode.js";

const TWO_RUNS = [
  { pid: 41, start: START, end: START + 50.2, ending: "oom-killed" },
  { pid: 42, start: START + 50.6, end: START + 100, ending: "running" },
];

const lastQuery = ({ requests }, route) =>
  String(requests.findLast((each) => each.route === route && each.query.has("full")).query);

test("lanes give each second's figures, and runs can be compared", async (t) => {
  const timeline = timelineOf(100, TWO_RUNS, (second) => [second / 100, 3, second << 20]);
  const { page } = await openGraph(t, { timeline });
  const { width } = await page.locator("#timeline").boundingBox();
  await page.hover("#timeline", {
    position: { x: AXIS_WIDTH + 0.255 * (width - AXIS_WIDTH), y: 20 },
  });
  assert.match(await tooltipOf(page), /CPU 25% Waiting 3 threads Memory 25 MiB pid 41, started/);
  assert.match(await textOf(page, "#runs .bad"), /pid 41\s+killed for lack of memory/);
  await page.click("#runs button >> nth=1");
  await page.click("#runs button >> nth=0", { modifiers: ["Shift"] });
  await waitForText(page, "#total", "on the baseline");
  assert.equal(
    String(await fragmentOf(page)),
    `range=${START + 51}-${START + 100}&baseline=${START}-${START + 50}`,
  );
});

test("a chosen range stays from tab to tab, and each kind reads it", async (t) => {
  const heap = (query) =>
    encodeProfile({
      types: ["inuse_space/bytes"],
      seconds: query.has("from") ? 10 : Number(query.get("to")) % 7,
      samples: [["main;keep", [(query.get("to") ? query.get("to") - START : 1) << 20]]],
    });
  const timeline = timelineOf(100, TWO_RUNS);
  const routes = { status: EVERY_KIND, timeline, heap, mutex: PROFILE, wall: PROFILE };
  const { page, server } = await openGraph(t, routes);
  await page.click("#kinds >> text=Heap");
  await waitForText(page, "#total", /^1 MiB$/);

  await dragSeconds(page, START + 45, START + 55);
  await waitForText(page, "#total", "+55 MiB");
  assert.match(await textOf(page, "#comments"), /restarted in this range/);
  await page.click("#heap-end");
  await waitForText(page, "#total", /^55 MiB$/);
  assert.equal(lastQuery(server, "heap"), `to=${START + 55}&full=1`);
  await page.click("#compare");
  await dragSeconds(page, START + 10, START + 20);
  await waitForText(page, "#total", "55 MiB · +35 MiB on the baseline");
  await page.click("#compare");

  const range = `from=${START + 45}&to=${START + 55}&full=1`;
  await page.click("#kinds >> text=Mutex");
  await waitForText(page, "#total", "10 s");
  assert.equal(lastQuery(server, "mutex"), range);
  await page.click("#kinds >> text=Threads");
  await waitForText(page, "#threads summary >> nth=0", /io.*pid 42.*4 s.*parse ‹ walk/s);
  assert.equal(lastQuery(server, "wall"), range);
});

test("a week is fetched in long steps, and a magnified part by the second", async (t) => {
  const spike = 3 * 86400;
  const timeline = timelineOf(WEEK, [], (second) => [second === spike ? 8 : 0.1, 1, 1 << 20]);
  const { page, server } = await openGraph(t, { timeline });
  assert.deepEqual(await shownOf(page), [START + WEEK - 900, START + WEEK]);
  await page.click("#all-history");
  await waitForText(page, "#selection-label", /Sep \d+ .* – Sep \d+ .*\(7 d\)/);
  assert.deepEqual(await shownOf(page), [START, START + WEEK]);

  await page.evaluate(
    (hash) => (location.hash = hash),
    `range=${START + spike}-${START + spike + 1}`,
  );
  await waitForText(page, "#selection-label", "(1 s)");
  while (await page.isEnabled("#magnify")) await page.click("#magnify");
  const [from] = await shownOf(page);
  const { x, y, width } = await page.locator("#timeline").boundingBox();
  const spikeX = x + AXIS_WIDTH + ((START + spike + 0.5 - from) / 30) * (width - AXIS_WIDTH);
  for (let tries = 0; !/CPU 800%/.test(await tooltipOf(page)); tries++) {
    assert.ok(tries < 5000, await tooltipOf(page));
    await page.mouse.move(spikeX, y + 20 + (tries % 2));
  }
  for (const { route, query } of server.requests) {
    if (route === "timeline" && query.has("to"))
      assert.ok((query.get("to") - query.get("from")) / query.get("step") <= 3600);
  }
});

test("with no store, what was seen before a restart can still be compared with", async (t) => {
  const runOf = (pid, start) => ({ pid, start, end: start + 20, ending: "running" });
  const timelineAt = (start) => ({ start, cpu_ns: Array(20).fill(1e8), runs: [runOf(42, start)] });
  const profile = cpuProfile(20, [["main", 4]]);
  const { page, server } = await openGraph(t, { timeline: timelineAt(START), profile }, "ui", {
    tolerate: REFUSED,
  });
  server.routes.profile = (query) =>
    query.get("from") < START + 30 ? new Error("not held") : cpuProfile(20, [["main", 6]]);
  server.routes.timeline = timelineAt(START + 30);
  await waitForText(page, "#warnings", "restarted");
  await waitForText(page, "#total", "6 s");
  await waitForText(page, "#runs .ends", "ended");
  await page.goBack();
  await waitForText(page, "#total", "4 s");
  await waitForGraph(page);
  await page.click("#runs button >> nth=1", { modifiers: ["Shift"] });
  await page.click("#swap");
  await waitForText(page, "#total", "6 s · +2 s on the baseline");
});
