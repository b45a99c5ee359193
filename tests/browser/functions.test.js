// A function's callers, callees and lines, and hiding native frames, against made-up data.

import assert from "node:assert/strict";
import { test } from "node:test";
import { clickPointer, pointAt, tableOf, textOf, waitForText } from "./browser.js";
import { cpuProfile, namesOf, openGraph } from "./canned-page.js";

test("a picked function shows its callers, callees and lines, each stack once", async (t) => {
  const { page } = await openGraph(t);
  assert.ok(await page.isHidden("#native"));
  await page.click("#functions >> text=walk");
  assert.deepEqual(await tableOf(page, "#callers"), [
    ["main", "7 s 100%"],
    ["walk", "5 s 71.4%"],
  ]);
  assert.deepEqual(await tableOf(page, "#callees"), [
    ["walk", "5 s 71.4%"],
    ["parse", "5 s 71.4%"],
    ["memcpy", "2 s 28.6%"],
  ]);
  await page.click("#callees >> text=parse");
  assert.deepEqual((await tableOf(page, "#callees"))[1], ["Its own code", "1 s 20.0%"]);
  assert.deepEqual(await tableOf(page, "#lines"), [
    ["app.c:7", "4 s 80.0%"],
    ["app.c:9", "1 s 20.0%"],
  ]);
  await page.goBack();
  await waitForText(page, "#function-name", "walk");
  await page.click("#close-function");
  assert.ok(await page.isHidden("#function"));
  await pointAt(page, 2, 0.9);
  await clickPointer(page);
  await page.keyboard.press("f");
  assert.deepEqual(await tableOf(page, "#callees"), [["memcpy", "3 s 100%"]]);
});

test("hiding native frames keeps a runtime's and Go's, and the total", async (t) => {
  const profile = cpuProfile(1, [
    ["main;eval;[pprofd]!script@a.py;eval;[pprofd]!com.shop.Cart.add@Cart.java;libc.so!memcpy", 4],
    ["main;runtime.goexit@asm_amd64.s;main.serve@main.go;c_helper", 3],
    ["[pprofd]![truncated];collect", 2],
    ["[pprofd]![lost]", 1],
  ]);
  const { page } = await openGraph(t, { profile });
  await page.click("#native");
  assert.equal(await textOf(page, "#total"), "10 s");
  assert.deepEqual(await namesOf(page), [
    "com.shop.Cart.add",
    "main.serve",
    "[native]",
    "[lost]",
    "script",
    "runtime.goexit",
    "[truncated]",
  ]);
  await page.reload();
  await waitForText(page, "#functions tbody tr >> nth=0", "Cart.add");
});
