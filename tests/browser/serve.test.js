// The pages behind `pprofd serve`. tests/test_page.py starts it, with the service "shop".

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { after, test } from "node:test";
import { downloadBy, launchBrowser, open, textOf, waitForText } from "./browser.js";

const { origin, command } = JSON.parse(process.env.PPROFD_PAGE);

const browser = await launchBrowser();
after(() => browser.close());

const backgroundOf = (page) => page.evaluate(() => getComputedStyle(document.body).backgroundColor);

test("the list is a click away, in the chosen theme", async (t) => {
  const page = await open(t, browser, origin);
  const light = await backgroundOf(page);
  await page.click("text=shop");
  await waitForText(page, "#title", "shop");
  await page.click("#theme");
  const dark = await backgroundOf(page);
  await page.click("#services");
  await waitForText(page, "h1", "Services");
  await page.waitForLoadState();
  assert.equal(await backgroundOf(page), dark);
  await page.click("#theme");
  assert.ok((await backgroundOf(page)) === light && light !== dark);
});

test("a browser gets a command line with spaces, and a file with an extension", async (t) => {
  // Firefox wants an icon even for plain text.
  const page = await open(t, browser, `${origin}/debug/pprof/?target=shop`, {
    tolerate: /favicon/,
  });
  await waitForText(page, "#title", "shop");
  await page.evaluate(() => (document.getElementById("metrics").href = "threads?target=shop"));
  assert.equal((await downloadBy(page, "#metrics")).name, "threads.pb.gz");
  await page.click("text=cmdline");
  await page.waitForURL(/cmdline/);
  assert.equal(await textOf(page, "body"), "sleep 600");
});

test("a service that is not running has a page, which waits for it", async (t) => {
  const page = await open(t, browser, `${origin}/debug/pprof/ui?target=late`, { tolerate: /404/ });
  await waitForText(page, "#notice", 'target "late" is not running');
  assert.ok(await page.isVisible("#services"));
  const late = spawn(command[0], command.slice(1));
  t.after(() => late.kill("SIGKILL"));
  await waitForText(page, "#pid", `pid ${late.pid}`);
});
