// The pages stay open while a real program is stopped, killed and started again.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fragmentOf, launchBrowser, open, textOf, waitForGraph, waitForText } from "./browser.js";

const { pprofd, program, port } = JSON.parse(process.env.PPROFD_PAGE);
const url = `http://127.0.0.1:${port}/debug/pprof/`;
const tolerate = /Failed to load resource/;

const browser = await launchBrowser();
after(() => browser.close());

/** Returns once it answers and, if it has a history, that holds some samples. */
async function start(t, ...flags) {
  const child = spawn(pprofd, ["run", "--listen", `127.0.0.1:${port}`, ...flags, "--", program]);
  const exited = once(child, "exit");
  t.after(() => child.kill("SIGKILL") && exited);
  for (;;) {
    assert.equal(child.exitCode, null);
    const timeline = await fetch(`${url}timeline`).then(
      (answer) => answer.json(),
      () => null,
    );
    if (timeline && (flags.includes("--history") || timeline.cpu_ns.some(Boolean))) return child;
    await sleep(100);
  }
}

test("a stop, an end and a restart are told, and the old graph is kept", async (t) => {
  const first = await start(t, "--name", "first");
  const index = await open(t, browser, url, { tolerate });
  await waitForText(index, "#title", "first");
  const page = await open(t, browser, `${url}ui#label.pid=${first.pid}`, { tolerate });
  await waitForGraph(page);
  const total = await textOf(page, "#total");

  first.kill("SIGSTOP");
  await waitForText(page, "#warnings", "may be stopped");
  first.kill("SIGKILL");
  await once(first, "exit");
  for (const each of [page, index]) await waitForText(each, "#warnings", "may have ended");

  const second = await start(t, "--name", "second", "--heap");
  for (const each of [page, index]) {
    await waitForText(each, "#warnings", `pid ${first.pid} is now second, pid ${second.pid}`);
    assert.equal(await textOf(each, "#pid"), `pid ${second.pid}`);
  }
  await waitForText(index, "#profiles li:has-text('Heap') .badge", "On");
  await waitForGraph(page);
  assert.equal((await fragmentOf(page)).has("label.pid"), false);
  await page.goBack();
  await waitForText(page, "#filters .active", String(first.pid));
  assert.equal(await textOf(page, "#total"), total);
  await page.click("#kinds >> text=Heap");
  await waitForText(page, "#comments", /estimates.*about one in each \d+ KiB/);
});

test("with no history, an end is told, and cuts a recording short", async (t) => {
  const child = await start(t, "--history", "0");
  const page = await open(t, browser, `${url}ui#seconds=3000`, { tolerate });
  const hasSamples = (metrics) => /^pprofd_samples_total\S* [1-9]/m.test(metrics);
  while (!hasSamples(await (await fetch(`${url}../../metrics`)).text())) await sleep(100);
  child.stdin.end();
  await waitForText(page, "#selection-label", /\d (s|ms) of 50 min recorded/);
  await waitForText(page, "#warnings", "may have ended");
});
