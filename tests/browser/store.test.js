// The page of `pprofd open STORE`. tests/test_page.py records two runs of tests/programs/dying.c:
// the first keeps 64 MiB and is killed, and the second works and exits with 3.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, open, searchFor, textOf, waitForGraph, waitForText } from "./browser.js";

const { url } = JSON.parse(process.env.PPROFD_PAGE);

const browser = await launchBrowser();
after(() => browser.close());

test("it tells how each run ended, and compares them", async (t) => {
  const page = await open(t, browser, `${url}ui`);
  await waitForGraph(page);
  assert.match(await textOf(page, "#warnings"), /exited with status 3/);
  assert.ok(await page.isHidden("#record"));
  const runs = page.locator("#runs button");
  assert.match(await runs.first().getAttribute("title"), /killed by SIGKILL/);

  await runs.last().click();
  await runs.first().click({ modifiers: ["Shift"] });
  await waitForText(page, "#total", "on the baseline");
  assert.match(await searchFor(page, '"die"'), /^0% \(baseline [1-9>]/);

  await page.click("#compare");
  await runs.first().click();
  await page.click("#kinds >> text=Heap");
  await page.click("#heap-end");
  await waitForText(page, "#total", /^6\d(\.\d)? MiB$/);
  await page.click("#kinds >> text=Threads");
  await page.click("#snapshot");
  await waitForText(page, "#threads", /1 thread in 1 stack/);
});
