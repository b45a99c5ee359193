// The page against made-up data: exact figures, and every state that it can be in.

import assert from "node:assert/strict";
import { test } from "node:test";
import { gunzipSync, gzipSync } from "node:zlib";
import {
  clickPointer,
  colorAt,
  downloadBy,
  dragSeconds,
  fragmentOf,
  IS_FIREFOX,
  pointAt,
  searchFor,
  tableOf,
  textOf,
  waitForGraph,
  waitForText,
} from "./browser.js";
import { cpuProfile, namesOf, openCanned, openGraph, PROFILE, tooltipOf } from "./canned-page.js";
import { kind, START, status } from "./canned.js";
import { encodeProfile } from "./encode.js";

test("figures count a recursive function once, and sort", async (t) => {
  const { page, server } = await openGraph(t);
  assert.equal(
    String(server.requests.find(({ route }) => route === "profile").query),
    `from=${START + 40}&to=${START + 100}&full=1`,
  );
  assert.equal(await textOf(page, "#comments"), "Only part of this window is held.");
  assert.deepEqual((await tableOf(page))[0], ["memcpy", "5 s 50.0%", "5 s 50.0%"]);
  await page.click("th >> text=Total");
  assert.deepEqual((await tableOf(page))[1], ["walk", "0 0%", "7 s 70.0%"]);
  await page.click("th >> text=Total");
  assert.equal((await namesOf(page)).at(-1), "main");
  await page.click("th >> text=Function");
  assert.deepEqual(await namesOf(page), [
    "main",
    "memcpy",
    "operator()(int*)",
    "parse",
    "peek",
    "walk",
  ]);
  await page.getByLabel("Show", { exact: true }).selectOption("samples");
  assert.equal(await textOf(page, "#total"), "1,000");
});

test("boxes show their lines, module and inlining", async (t) => {
  const { page } = await openGraph(t);
  await pointAt(page, 4, 0.2);
  assert.equal(
    await tooltipOf(page),
    "parse app Total 5 s 50.0% Self 1 s 10.0% src/app.c:7 80.0% src/app.c:9 20.0%",
  );
  await pointAt(page, 5, 0.2);
  assert.match(await tooltipOf(page), /^peek app · inlined .* src\/app.c:30 100%$/);
  assert.equal(await pointAt(page, 5, 0.45), null);
  assert.deepEqual(
    [(await colorAt(page, 4, 0)).alpha, (await colorAt(page, 5, 0)).alpha],
    [255, 0],
  );
  const [program, library] = [await colorAt(page, 3, 0.2), await colorAt(page, 3, 0.6)];
  assert.ok(program.red > program.blue && library.blue > library.red);
  await page.click("#invert");
  assert.deepEqual(
    [await pointAt(page, 1, 0.1), await pointAt(page, 2, 0.1)],
    ["memcpy", "operator()(int*)"],
  );
});

test("what is missing is grey and explained, and belongs to no library", async (t) => {
  const profile = cpuProfile(1, [
    ["[pprofd]![lost]", 3],
    ["[pprofd]!script", 1],
  ]);
  const { page } = await openGraph(t, { profile });
  await pointAt(page, 1, 0.5);
  assert.match(await tooltipOf(page), /^\[lost\] Samples whose stacks were dropped/);
  const { red, blue } = await colorAt(page, 1, 0.5);
  assert.ok(Math.abs(red - blue) < 20);
  assert.equal(await page.textContent("#legend"), "[runtime]25.0%inlined");
});

test("search takes text, whole names and patterns", async (t) => {
  const { page } = await openGraph(t);
  const expected = {
    " WALK ": "70.0% in 1 function",
    "()(int*": "30.0% in 1 function",
    "/^p/": "50.0% in 2 functions",
    '"mai"': "No match",
    "/(/": "Invalid pattern",
    '"main"': "100% in 1 function",
  };
  for (const [query, words] of Object.entries(expected))
    assert.equal(await searchFor(page, query), words, query);
  assert.notDeepEqual(await colorAt(page, 1, 0.2), await colorAt(page, 2, 0.2));
  assert.deepEqual(await colorAt(page, 2, 0.2), await colorAt(page, 3, 0.6));
  await page.click("td >> text=memcpy");
  assert.equal(await textOf(page, "#matched"), "50.0% in 1 function");
});

test("filters combine, and say when nothing is left", async (t) => {
  const { page } = await openGraph(t);
  await page.getByLabel("constructor").selectOption("(none) · 60.0%");
  assert.equal(await textOf(page, "#total"), "6 s");
  await page.getByLabel("Thread", { exact: true }).selectOption("io · 50.0%");
  assert.equal(await textOf(page, "#total"), "1 s");
  await page.getByLabel("Process").selectOption("43 · 50.0%");
  await page.click("text=Clear filters");
  assert.equal(await textOf(page, "#total"), "10 s");
});

test("a comparison scales the baseline and keeps what vanished", async (t) => {
  const selected = cpuProfile(10, [
    ["main;grown", 6],
    ["main;steady", 1],
  ]);
  const baseline = cpuProfile(20, [
    ["main;steady", 2],
    ["main;gone", 2],
  ]);
  const profile = (query) => (query.get("to") - query.get("from") === 20 ? baseline : selected);
  const { page } = await openGraph(t, { profile });
  await dragSeconds(page, START + 80, START + 90);
  await page.keyboard.down("Shift");
  await dragSeconds(page, START + 10, START + 30);
  await page.keyboard.up("Shift");
  await waitForText(page, "#total", "7 s · +5 s on the baseline");
  assert.deepEqual((await tableOf(page)).at(-1), ["gone", "−1 s", "−1 s"]);
  const [grown, steady, gone] = await Promise.all([0.3, 0.8, 0.95].map((x) => colorAt(page, 2, x)));
  assert.ok(grown.red - grown.blue > 60 && gone.blue - gone.red > 60);
  assert.ok(Math.abs(steady.red - steady.blue) < 10);
  assert.deepEqual((await downloadBy(page, "#download-baseline")).bytes, baseline);
  await page.click("#swap");
  await waitForText(page, "#total", "4 s · −10 s on the baseline");
});

test("keys do what the pointer does", async (t) => {
  const { page } = await openGraph(t);
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await page.focus("#flames");
  await press("ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  assert.deepEqual((await fragmentOf(page)).getAll("zoom"), ["main", "operator()(int*)"]);
  await press("Backspace");
  assert.deepEqual((await fragmentOf(page)).getAll("zoom"), ["main"]);
  await press("Escape", "i", "t", "/", "i", "t");
  assert.equal(
    String(await fragmentOf(page)),
    `range=${START + 40}-${START + 100}&search=it&inverted=1&table=0`,
  );
  await page.focus("#timeline");
  await press("ArrowLeft", "Shift+ArrowLeft", "Enter", "c", "ArrowLeft", "Enter");
  const fragment = await fragmentOf(page);
  assert.deepEqual(
    [fragment.get("range"), fragment.get("baseline")],
    [`${START + 39}-${START + 98}`, `${START + 38}-${START + 97}`],
  );
  await press("+");
  assert.equal(
    await page.locator("#timeline").evaluate(({ dataset }) => dataset.to - dataset.from),
    67,
  );
  await press("?");
  await page.click("#keys >> text=Close");
  assert.ok(await page.isHidden("#keys"));
});

test("a deep stack scrolls, and namesakes zoom apart", async (t) => {
  const deep = Array.from({ length: 3000 }, (_, level) => `level_${level}`).join(";");
  const profile = cpuProfile(1, [
    [`one.so!twin;${deep}`, 3],
    ["two.so!twin", 1],
  ]);
  const { page } = await openGraph(t, { profile });
  await pointAt(page, 1, 0.9);
  await clickPointer(page);
  assert.equal(await textOf(page, "#total"), "1 s · 25.0% of all");
  await page.goBack();
  await waitForText(page, "#total", /^4 s$/);
  await page.locator("#flames").evaluate((flames) => flames.scrollTo(0, 2900 * 20));
  assert.equal(await pointAt(page, 2, 0.1), "level_2900");
});

test("kinds: snapshots, deltas, recordings and those switched off", async (t) => {
  const types = ["alloc_space/bytes", "inuse_space/bytes"];
  const heap = (query) =>
    encodeProfile({
      types,
      defaultType: "alloc_space",
      samples: [
        ["main;keep", [3 << 20, 3 << 10]],
        ["main;drop", [0, query.has("seconds") ? -1024 : 0]],
      ],
    });
  const profiles = [
    kind("profile", { windowed: true }),
    kind("heap", { cumulative: true }),
    kind("mutex", { cumulative: true, flag: "--locks", on: false }),
  ];
  const { page, server } = await openCanned(t, {
    status: status({ profiles, history_seconds: 0 }),
    heap,
  });
  const asked = new Promise((resolve) => {
    server.routes.profile = () => new Promise(() => resolve()); // and never answers
  });
  await waitForText(page, "#notice", "History is off");
  assert.deepEqual(await page.locator("#kinds button").allInnerTexts(), ["CPU", "Heap", "Mutex"]);
  await page.click("text=Start recording");
  await asked;
  await page
    .locator("progress")
    .evaluate(
      (bar) => new Promise((resolve) => setInterval(() => bar.value > 0.2 && resolve(), 50)),
    );
  await page.click("#notice button");
  await server.requests.find(({ route }) => route === "profile").closed;
  await waitForText(page, "#notice", "Nothing recorded yet");

  await page.click("#kinds >> text=Mutex");
  await waitForText(page, "#notice", "pprofd run --locks");
  await page.click("#kinds >> text=Heap");
  await waitForText(page, "#total", "3 MiB");
  await page.getByLabel("Show", { exact: true }).selectOption("inuse_space");
  await page.click("#record");
  await waitForText(page, "#total", "2 KiB");
  assert.deepEqual((await tableOf(page)).at(-1), ["drop", "−1 KiB", "−1 KiB"]);
  assert.equal(await pointAt(page, 2, 0.9), "drop");
});

test("failures are explained, and can be tried again", async (t) => {
  const { page, server } = await openCanned(
    t,
    { status: new Error("no target <b>x</b>") },
    "ui#range=oops",
    { tolerate: /Failed to (load resource|read data)/ },
  );
  await waitForText(page, "#notice", "no target <b>x</b>");
  server.routes.status = status();
  const answers = [
    [new Error("that time has expired"), "that time has expired"],
    [Buffer.from("not gzip"), "not a readable profile"],
    [gzipSync(gunzipSync(PROFILE).subarray(0, 5)), "cut short"],
    [cpuProfile(1, []), "No samples"],
  ];
  for (const [answer, words] of answers) {
    server.routes.profile = answer;
    await page.click("text=Try again");
    await waitForText(page, "#notice", words);
  }
  server.close();
  await page.click("#all-history");
  await waitForText(page, "#notice", "does not answer");
  await waitForText(page, "#warnings", "does not answer");
});

test("a history that is just starting fills in by itself", async (t) => {
  const { page, server } = await openCanned(t, { timeline: { start: START, cpu_ns: [] } });
  await waitForText(page, "#notice", "just starting");
  server.routes.timeline = { start: START, cpu_ns: [1e9] };
  await waitForGraph(page);
});

test(
  "the theme follows the system until one is chosen",
  { skip: IS_FIREFOX && "its colour scheme cannot be emulated" },
  async (t) => {
    const { page } = await openGraph(t, {}, "ui", { colorScheme: "dark" });
    const dark = await colorAt(page, 1, 0.5);
    await page.click("#theme");
    const light = await colorAt(page, 1, 0.5);
    assert.ok(light.green > dark.green + 50);
    await page.reload();
    await waitForGraph(page);
    assert.deepEqual(await colorAt(page, 1, 0.5), light);
  },
);

test("the index warns, copies commands, and hands on its target", async (t) => {
  const counters = {
    'pprofd_samples_total{unwound="handler"}': 150,
    'pprofd_samples_total{unwound="collector"}': 50,
    'pprofd_unwind_failures_total{reason="unknown code"}': 10,
  };
  const { page, server } = await openCanned(t, { status: status({ counters }) }, "?target=it's+a", {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  await waitForText(page, "#warnings", /^5.0% of stacks end early, at \[unwind failed\].$/);
  await waitForText(page, "#readings", "95.0%");
  await page.click("#commands button >> nth=1");
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    `go tool pprof -http=: '${server.url}profile?seconds=30&target=it%27s+a'`,
  );
  const targets = await page.evaluate(() =>
    [...document.links]
      .filter(({ id }) => id !== "services")
      .map(({ href }) => new URL(href).searchParams.get("target")),
  );
  assert.equal(await page.getAttribute("#services", "href"), server.url);
  await page.click("text=Explore");
  await waitForGraph(page);
  targets.push(...server.requests.map(({ query }) => query.get("target")));
  assert.deepEqual(new Set(targets), new Set(["it's a"]));
});

test("markup stays text wherever a name can appear", async (t) => {
  const name = "<img src=x onerror=alert(1)>";
  const profile = cpuProfile(1, [[`${name}!${name}`, 1, { thread: name, [name]: name }]], [name]);
  const { page } = await openCanned(
    t,
    { profile, status: status({ name, command_line: [name] }) },
    "",
  );
  const injected = page.locator("img[src=x]");
  await waitForText(page, "#command-line", name);
  assert.equal(await injected.count(), 0);
  await page.click("text=Open the flame graph");
  await waitForGraph(page);
  await page.getByLabel(name, { exact: true }).selectOption(`${name} · 100%`);
  await pointAt(page, 1, 0.5);
  await clickPointer(page);
  await pointAt(page, 1, 0.4);
  for (const id of ["program", "comments", "breadcrumbs", "legend", "functions", "tooltip"]) {
    assert.ok((await textOf(page, `#${id}`)).includes(name), id);
  }
  assert.equal(await injected.count(), 0);
});
