// The page when things go wrong, and where its parts must agree, against made-up data.

import assert from "node:assert/strict";
import { test } from "node:test";
import { splitName } from "../../web/ui/names.js";
import {
  clickPointer,
  colorAt,
  downloadBy,
  dragSeconds,
  fragmentOf,
  IS_FIREFOX,
  pointAt,
  searchFor,
  shownOf,
  tableOf,
  textOf,
  waitForGraph,
  waitForText,
} from "./browser.js";
import {
  cpuProfile,
  namesOf,
  openCanned,
  openGraph,
  PROFILE,
  REFUSED,
  tooltipOf,
} from "./canned-page.js";
import { EVERY_KIND, START } from "./canned.js";
import { encodeProfile } from "./encode.js";

const HEAP_TYPES = ["alloc_space/bytes", "inuse_space/bytes"];
const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true };
const METHOD =
  "store::Table<std::pair<int, std::string>, std::less<int>>::rebalance(std::size_t) const";

const recordingsOf = ({ requests }) => requests.filter(({ query }) => query.has("seconds"));
const crowd = (seconds) => Array.from({ length: 150 }, (_, i) => [`main;f${i}`, seconds]);

test("a restart is noticed although the pid is the same", async (t) => {
  const timelineOf = (start) => ({
    start,
    cpu_ns: [1e9],
    runs: [{ pid: 42, start, end: start + 1, ending: "running" }],
  });
  const { page, server } = await openGraph(t, { timeline: timelineOf(START) });
  server.routes.timeline = timelineOf(START + 5);
  await waitForText(page, "#warnings", "restarted");
  assert.equal((await fragmentOf(page)).get("range"), `${START + 5}-${START + 6}`);
});

test("a recording outlives a visit elsewhere, and is labelled with its real length", async (t) => {
  let finish;
  const recording = new Promise((resolve) => (finish = resolve));
  const profile = (query) => (query.has("seconds") ? recording : PROFILE);
  const { page, server } = await openGraph(t, { profile });
  await page.click("#record");
  await dragSeconds(page, START + 10, START + 20);
  await waitForGraph(page);
  finish(cpuProfile(4, [["main;recorded", 3]]));
  await page.goBack();
  await waitForText(page, "#selection-label", "4 s of 10 s recorded");
  assert.equal((await namesOf(page))[0], "recorded");
  assert.equal(recordingsOf(server).length, 1);
});

test("Cancel keeps a comparison, and Back does not record again", async (t) => {
  const profile = (query) => (query.has("seconds") ? new Promise(() => {}) : PROFILE);
  const fragment = `range=${START + 20}-${START + 30}&baseline=${START}-${START + 10}`;
  const { page } = await openGraph(t, { profile }, `ui#${fragment}`);
  await page.click("#record");
  await page.click("#notice >> text=Cancel");
  assert.equal(String(await fragmentOf(page)), fragment);
  await page.goBack();
  await waitForText(page, "#notice", "was not kept");
});

test("the last profile outlives the program", async (t) => {
  const { page, server } = await openGraph(t, {}, "ui", { tolerate: REFUSED });
  server.close();
  await waitForText(page, "#warnings", "does not answer");
  await dragSeconds(page, START + 10, START + 20);
  await waitForText(page, "#notice", "does not answer");
  assert.deepEqual((await downloadBy(page, "#download")).bytes, PROFILE);
  await page.click("text=Show the last profile");
  await waitForGraph(page);
  assert.equal(await textOf(page, "#total"), "10 s");
});

test("empty profiles say what is true, and the heap shows a fall as one", async (t) => {
  const heap = (query) =>
    encodeProfile({
      types: HEAP_TYPES,
      samples: query.has("seconds")
        ? [
            ["main;shrinks", [0, -60 << 20]],
            ["main;grows", [1 << 20, 20 << 20]],
          ]
        : [["main;churn", [1 << 20, 0]]],
    });
  const mutex = encodeProfile({ types: ["contentions/count", "delay/nanoseconds"], samples: [] });
  const { page } = await openCanned(t, { status: EVERY_KIND, heap, mutex }, "ui#kind=mutex");
  await waitForText(page, "#notice", /still waiting, as in a deadlock.*Show the threads/);
  await page.click("#kinds >> text=Heap");
  await waitForText(page, "#notice", "has been freed");
  await page.click("text=Show what was allocated");
  await waitForText(page, "#total", "1 MiB");
  assert.match(await textOf(page, "#comments"), /estimates/);
  await page.getByLabel("Show", { exact: true }).selectOption("inuse_space");
  await page.click("#record");
  await waitForText(page, "#total", "−40 MiB");
  const [shrunk, grown] = [await colorAt(page, 2, 0.3), await colorAt(page, 2, 0.9)];
  assert.ok(shrunk.blue - shrunk.red > 60 && grown.red - grown.blue > 60);
  assert.deepEqual((await tableOf(page))[0], ["grows", "+20 MiB", "+20 MiB"]);
});

test("a window is called partial only if a second or more is missing", async (t) => {
  const comments = ["only part of the window is held in the history"];
  const { page } = await openGraph(t, { profile: cpuProfile(59.5, [["main", 1]], comments) });
  assert.equal(await page.textContent("#comments"), "");
  await page.click("#all-history");
  await waitForText(page, "#comments", "only part");
});

test("sleeping threads are signalled only on request, and never by a link", async (t) => {
  const wall = encodeProfile({
    types: ["samples/count", "wall/nanoseconds"],
    samples: [["[pprofd]![unsampled]", [1, 1e9]]],
    comments: ["sleeping threads of process 42 are [unsampled]. signal=1 shows them, but"],
  });
  const { page, server } = await openGraph(
    t,
    { status: EVERY_KIND, wall },
    "ui#kind=wall&seconds=1",
  );
  await pointAt(page, 1, 0.5);
  assert.doesNotMatch(await tooltipOf(page), /CPU/);
  await page.click("#signal");
  await waitForGraph(page);
  await page.reload();
  await waitForGraph(page);
  assert.deepEqual(
    recordingsOf(server).map(({ query }) => query.get("signal")),
    [null, "1", null],
  );
});

test("a match is listed and scrolled to, however it ranks and however deep it lies", async (t) => {
  const deep = Array.from({ length: 200 }, (_, level) => `level_${level}`).join(";");
  const { page } = await openGraph(t, {
    profile: cpuProfile(1, [...crowd(1), [`${deep};leaf`, 300]]),
  });
  await searchFor(page, '"main"');
  const row = await page.locator("#functions [aria-pressed=true]").boundingBox();
  const pane = await page.locator("#table-pane").boundingBox();
  assert.ok(row.y > pane.y && row.y + row.height <= pane.y + pane.height);
  await searchFor(page, '"level_120"');
  assert.equal(await pointAt(page, 3, 0.1), "level_120");
});

test("rows with no self value are ordered by their totals", async (t) => {
  const { page } = await openGraph(t, {
    profile: cpuProfile(1, [
      ["light;leaf", 1],
      ["heavy;leaf", 5],
    ]),
  });
  assert.deepEqual(await namesOf(page), ["leaf", "heavy", "light"]);
});

test("a function that vanished is among a comparison's rows and matches", async (t) => {
  const [now, before] = [cpuProfile(1, crowd(2)), cpuProfile(1, [...crowd(1), ["main;gone", 50]])];
  const profile = (query) => (Number(query.get("from")) === START ? before : now);
  const { page } = await openGraph(
    t,
    { profile },
    `ui#range=${START + 5}-${START + 6}&baseline=${START}-${START + 1}`,
  );
  assert.equal((await namesOf(page)).at(-1), "gone");
  assert.equal(await searchFor(page, "gone"), "0% (baseline 25.0%) in 1 function");
});

test("a new range undoes the zoom, and a magnified timeline follows it", async (t) => {
  const { page } = await openGraph(t, { timeline: { start: START, cpu_ns: Array(900).fill(1e8) } });
  await pointAt(page, 2, 0.9);
  await clickPointer(page);
  await page.focus("#timeline");
  for (const key of [...Array(5).fill("PageUp"), "Enter"]) await page.keyboard.press(key);
  assert.equal(String(await fragmentOf(page)), `range=${START + 390}-${START + 450}`);
  for (const key of ["+", "+", "+", "+", "Home", "Enter"]) await page.keyboard.press(key);
  assert.equal((await shownOf(page))[0], START);
  await page.goBack();
  await page.waitForFunction(
    (end) => document.getElementById("timeline").dataset.to >= end,
    START + 450,
  );
  await page.click("#all-history");
  await waitForText(page, "#selection-label", "15 min");
  assert.deepEqual(await shownOf(page), [START, START + 900]);
});

test("long comments take a line each until they are opened", async (t) => {
  const comments = ["one", "two", "long ".repeat(100), "last"];
  const { page } = await openGraph(t, { profile: cpuProfile(60, [["main", 1]], comments) });
  assert.doesNotMatch(await textOf(page, "#comments"), /last/);
  await page.click("text=1 more");
  assert.match(await textOf(page, "#comments"), /last/);
});

test("long names keep their method", () => {
  assert.deepEqual(splitName(METHOD), ["store::Table<…>::", "rebalance(…) const"]);
  assert.deepEqual(splitName("(anonymous namespace)::Key<long, long>::operator<(Key const&)"), [
    "(anonymous namespace)::Key<…>::",
    "operator<(…)",
  ]);
  assert.deepEqual(splitName("a::b(std::string)"), ["a::", "b(std::string)"]);
  assert.deepEqual(splitName("com.shop.Cart.add"), ["com.shop.Cart.", "add"]);
  for (const name of ["libz.so.1+0x10", "f.part.0", "f.cold"]) assert.equal(splitName(name)[0], "");
  assert.deepEqual(splitName("a::b<c"), ["", "a::b<c"]);
});

test(
  "on a phone, a tap shows details, a pinch magnifies, and nothing overlaps",
  { skip: IS_FIREFOX && "touches need Chromium's own protocol" },
  async (t) => {
    const profile = cpuProfile(1, [[`main;serve_forever;dispatch_request;${METHOD}`, 1]]);
    const { page } = await openGraph(t, { status: EVERY_KIND, profile }, "ui", PHONE);
    const tap = () => page.tap("#flames-canvas", { position: { x: 100, y: 90 } });
    await tap();
    assert.match(await tooltipOf(page), /rebalance.* Total 1 s/);
    assert.equal((await fragmentOf(page)).has("zoom"), false);
    await tap();
    const boxOf = (selector) => page.locator(selector).last().boundingBox();
    const [name, total] = [await boxOf("#breadcrumbs [aria-current] span"), await boxOf("#total")];
    assert.ok(name.y + name.height <= total.y && name.x + name.width <= 390 && name.width > 80);
    const [header, tab] = [await boxOf("header"), await boxOf("#kinds button")];
    assert.ok(tab.y + tab.height <= header.y + header.height && tab.x + tab.width <= 390);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);

    await page.locator("#timeline").scrollIntoViewIfNeeded();
    const y = (await boxOf("#timeline")).y + 30;
    const session = await page.context().newCDPSession(page);
    const touch = (type, ...xs) =>
      session.send("Input.dispatchTouchEvent", {
        type,
        touchPoints: xs.map((x, id) => ({ x, y, id })),
      });
    await touch("touchStart", 160, 240);
    await touch("touchMove", 120, 280);
    await touch("touchEnd");
    const [from, to] = await shownOf(page);
    assert.equal(to - from, 50);
  },
);

test("the index saves profiles with an extension", async (t) => {
  const { page } = await openCanned(t, {}, "");
  assert.deepEqual(await downloadBy(page, "text=Record 30 s"), {
    name: "app-profile.pb.gz",
    bytes: PROFILE,
  });
});
