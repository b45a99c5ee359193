// The pages against tests/programs/deadlock.c, which tests/test_page.py starts.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { readDump } from "../../web/ui/thread-dump.js";
import { groupThreads } from "../../web/ui/thread-groups.js";
import {
  downloadBy,
  launchBrowser,
  open,
  searchFor,
  textOf,
  waitForGraph,
  waitForText,
} from "./browser.js";

const { url } = JSON.parse(process.env.PPROFD_PAGE);

const browser = await launchBrowser();
after(() => browser.close());

test("the index warns of a deadlock, and the threads explain it", async (t) => {
  const page = await open(t, browser, url);
  await waitForText(page, "#warnings", /Deadlock: transfer \(\d+\) and audit \(\d+\)/);
  await page.click("#warnings a");
  await waitForText(page, ".deadlock", /transfer \(\d+\) waits for mutex 0x\w+, held by audit/);
  const cards = await page.locator(".thread").allInnerTexts();
  assert.equal(cards.length, 4);
  for (const card of cards.slice(0, 2)) assert.match(card, /deadlocked/);
  assert.match(cards[2], /blocked in futex.*waits for mutex 0x\w+, held by audit/s);
  assert.doesNotMatch(cards[3], /waits for mutex/);

  assert.equal(await searchFor(page, "MAIN"), "1 thread");
  await page.click(".thread >> text=audit");
  assert.match(await textOf(page, ".thread summary:focus"), /^audit/);
  await waitForText(page, ".thread:has(summary:focus) ol", /audit.*deadlock\.c:\d+/);
  const { name, bytes } = await downloadBy(page, "#download");
  assert.match(name, /-threads-.*\.txt$/);
  assert.match(String(bytes), /deadlock: a cycle of 2 threads/);
  await page.click("#as-graph");
  await waitForGraph(page);
  assert.equal(await textOf(page, "#total"), "4");

  await page.click("#kinds >> text=Mutex");
  await waitForText(page, "#warnings", "Deadlock");
});

test("a dump's names stay names, and equal threads are grouped", () => {
  const odd = 'a" [x], pid 1, C';
  const sectionOf = (id, name, wait = "") =>
    `thread ${id} "${name}" [blocked], pid 7, CPU time 0.500 s\n${wait}\t0x1\tf (inlined)\ta.c:1\n`;
  const { threads, deadlocks, comments } = readDump(
    [
      "4 threads\n# a comment\n",
      sectionOf(1, "pool-1"),
      sectionOf(2, "pool-2"),
      sectionOf(3, "waiter", `waits for mutex 0x10, held by thread 4 "${odd}"\n`),
      sectionOf(4, odd),
    ].join("\n"),
  );
  assert.deepEqual([deadlocks, comments], [[], ["a comment"]]);
  assert.equal(threads[2].holder.labels.get("thread"), odd);
  assert.deepEqual(threads[0].frames, [{ name: "f", place: "a.c:1", inlined: true }]);
  const groups = groupThreads(threads, new Set([threads[3]]));
  assert.deepEqual(
    groups.map((group) => group.map(({ id }) => id)),
    [[4], [3], [1, 2]],
  );
});
