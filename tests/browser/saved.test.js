// The page that `--output FILE.html` writes. tests/test_page.py makes it, and passes its path.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import {
  downloadBy,
  launchBrowser,
  open,
  pointAtFunction,
  searchFor,
  tableOf,
  textOf,
  waitForGraph,
} from "./browser.js";

const { file, service, download } = JSON.parse(process.env.PPROFD_PAGE);
const url = pathToFileURL(file).href;

const browser = await launchBrowser();
after(() => browser.close());

test("the file shows its profile, and needs nothing else", async (t) => {
  const requested = [];
  const prepare = (page) => page.on("request", (request) => requested.push(request.url()));
  const page = await open(t, browser, url, { prepare });
  await waitForGraph(page);
  assert.equal(await textOf(page, "#program"), service);
  await pointAtFunction(page, "work", 0.5);
  assert.ok((await tableOf(page))[0].some((cell) => cell.includes("spin")));
  assert.match(await searchFor(page, '"work"'), /\d/);

  assert.deepEqual(
    (await tableOf(page, "#callers")).map(([name]) => name),
    ["obey"],
  );

  await page.reload();
  await waitForGraph(page);
  assert.equal(await page.inputValue("#search"), '"work"');
  await writeFile(download, (await downloadBy(page, "#download")).bytes);
  assert.deepEqual(
    requested.filter((each) => !each.startsWith(url) && !/^(data|blob):/.test(each)),
    [],
  );
});
