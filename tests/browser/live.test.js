// The page against tests/programs/page_host.c under the profiler. tests/test_page.py starts it,
// and passes its address, its token, and the seconds in which it was busy and quiet.

import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { request } from "node:http";
import { after, test } from "node:test";
import { promisify } from "node:util";
import {
  clickPointer,
  colorAt,
  downloadBy,
  dragSeconds,
  fragmentOf,
  launchBrowser,
  open,
  pointAt,
  pointAtFunction,
  searchFor,
  tableOf,
  textOf,
  waitForGraph,
  waitForText,
} from "./browser.js";
import { listen } from "./canned.js";

const { url, token, spike, quiet, download } = JSON.parse(process.env.PPROFD_PAGE);
const FUNCTION_NAME = "<img src=x onerror=alert(1)>";
const THREAD_NAME = "<b>ticks</b>";
const httpCredentials = { username: "anyone", password: token };

const browser = await launchBrowser();
after(() => browser.close());

async function openGraph(t, fragment = "") {
  const page = await open(t, browser, `${url}ui${fragment}`, { httpCredentials });
  await waitForGraph(page);
  return page;
}

async function chooseThread(page, hasText) {
  const threads = page.getByLabel("Thread", { exact: true });
  await threads.selectOption(await threads.locator("option", { hasText }).innerText());
}

test("drag across a spike, zoom, search, compare, download and come back", async (t) => {
  const page = await openGraph(t);
  assert.doesNotMatch(await page.textContent("#comments"), /only part/);
  await dragSeconds(page, ...spike);
  await waitForGraph(page);
  assert.equal((await fragmentOf(page)).get("range"), spike.join("-"));
  await chooseThread(page, "page_host");
  assert.ok(parseFloat((await searchFor(page, "SPIKE")).replace(">", "")) >= 95);

  const depth = await pointAtFunction(page, "spike", 0.3);
  assert.match(await textOf(page, "#tooltip"), /page_host\.c:\d+/);
  await clickPointer(page);
  assert.equal(await textOf(page, "#breadcrumbs [aria-current]"), "spike");
  await page.fill("#search", "");
  await page.getByLabel("Thread", { exact: true }).selectOption("All");

  await page.click("#compare");
  await dragSeconds(page, ...quiet);
  await waitForText(page, "#total", /\+.* on the baseline/);
  const { red, blue } = await colorAt(page, depth, 0.5);
  assert.ok(red - blue > 60);

  const file = await downloadBy(page, "#download");
  assert.match(file.name, /-profile-\d{8}T\d{6}Z\.pb\.gz$/);
  await writeFile(download, file.bytes);

  const restored = await openGraph(t, new URL(page.url()).hash);
  assert.equal(await textOf(restored, "main"), await textOf(page, "main"));
  assert.equal(await pointAt(restored, depth, 0.9), "spike");
});

test("record, with markup in the names of a function and a thread", async (t) => {
  const page = await openGraph(t);
  await page.selectOption("#seconds", "1");
  await page.click("#record");
  await waitForText(page, "#selection-label", "1 s recorded at");
  await page.click("#all-history");
  await waitForText(page, "#selection-label", "–");
  await chooseThread(page, THREAD_NAME);
  await pointAtFunction(page, FUNCTION_NAME, 0.3);
  assert.ok((await tableOf(page)).some(([name]) => name === FUNCTION_NAME));
  assert.equal(await page.locator("b, img[src=x]").count(), 0);
});

test("every kind that is listed shows a profile or says why not", async (t) => {
  const page = await openGraph(t);
  for (const tab of await page.locator("#kinds button").all()) {
    await tab.click();
    const explained = page.locator("#notice:visible", { hasText: /switched off|No samples/ });
    await page.locator("#flames-canvas:visible, #threads:visible").or(explained).waitFor();
  }
});

test("behind a path prefix, with the token in the address", async (t) => {
  const prefix = "/tools/app";
  // It stays to the end, since the pages go on asking until they are closed.
  const proxy = await listen((incoming, outgoing) => {
    if (!incoming.url.startsWith(`${prefix}/`)) return outgoing.writeHead(404).end();
    const { headers } = incoming;
    request(new URL(incoming.url.slice(prefix.length), url), { headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    ).end();
  });
  const address = `${proxy.origin.replace("//", `//anyone:${token}@`)}${prefix}/debug/pprof/`;
  const page = await open(t, browser, address, { tolerate: /401/ });
  await waitForText(page, "#command-line", "page_host");
  const commands = await textOf(page, "#commands");
  assert.ok(
    commands.includes(
      `${proxy.origin.replace("//", "//pprofd:TOKEN@")}${prefix}/debug/pprof/profile?`,
    ),
  );
  assert.ok(!commands.includes(token));
  await page.fill("#token", token);
  const command = await textOf(page, "#commands code:has-text('debug=2')");
  assert.match((await promisify(exec)(command)).stdout, /^\d+ threads/);
  await page.click("text=Open the flame graph");
  await waitForGraph(page);

  const direct = await open(t, browser, `${address}ui`);
  await waitForGraph(direct);
  await direct.click("#invert");
  assert.ok((await fragmentOf(direct)).has("inverted"));
});
