// The page of `pprofd open FILE`. tests/test_page.py starts a server for each file.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, open, tableOf, textOf, waitForGraph } from "./browser.js";

const { files } = JSON.parse(process.env.PPROFD_PAGE);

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
