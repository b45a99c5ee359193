// The page of `pprofd open FILE`. tests/test_page.py starts a server for each file.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, open, tableOf, textOf, waitForGraph } from "./browser.js";

const { files, difference } = JSON.parse(process.env.PPROFD_PAGE);

const browser = await launchBrowser();
after(() => browser.close());

for (const { url, name, hottest } of files)
  test(`it opens on the profile in the file "${name}"`, async (t) => {
    const page = await open(t, browser, url);
    await waitForGraph(page);
    assert.equal(await textOf(page, "#program"), name);
    assert.equal(await textOf(page, "#pid"), "");
    assert.ok((await tableOf(page))[0].some((cell) => cell.includes(hottest)));
    assert.equal(await page.locator("#record-controls").isVisible(), false);
  });

test("it shows a difference as a comparison with its base", async (t) => {
  const page = await open(t, browser, difference);
  await waitForGraph(page);
  assert.equal(await textOf(page, "#total"), "2.5 s · +500 ms on the baseline");
  assert.deepEqual((await tableOf(page)).at(-1), ["gone", "−600 ms", "−600 ms"]);
  assert.doesNotMatch(await textOf(page, "#filters"), /pprof::/);
  assert.doesNotMatch(await textOf(page, "#legend"), /scaled/);
});
