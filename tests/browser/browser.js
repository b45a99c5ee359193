// Starts a browser, and drives the page as a person would: by pointer, keys and what is on screen.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, firefox } from "playwright-core";

const ROW_HEIGHT = 20;
export const AXIS_WIDTH = 76;
const PATIENCE_MS = Number(process.env.PPROFD_PATIENCE_MS ?? 120_000);

export const IS_FIREFOX = process.env.PPROFD_BROWSER === "firefox";

const onPath = (name) =>
  execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();

let downloadsPath;

export function launchBrowser() {
  if (IS_FIREFOX) {
    // This channel drives a stock Firefox, over WebDriver BiDi.
    const executablePath = process.env.FIREFOX ?? onPath("firefox-esr");
    downloadsPath = mkdtempSync(join(tmpdir(), "pprofd-downloads-"));
    process.on("exit", () => rmSync(downloadsPath, { recursive: true, force: true }));
    return firefox.launch({ channel: "moz-firefox", executablePath, downloadsPath });
  }
  const executablePath = process.env.CHROMIUM ?? onPath("chromium-headless-shell");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a URL in a fresh profile. The test fails if the page logs an error, breaks its
 * Content-Security-Policy or opens a dialog; `tolerate` matches errors that it expects.
 */
export async function open(t, browser, url, { tolerate, prepare, ...options } = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const problems = [];
  const report = (text) => tolerate?.test(text) || problems.push(text);
  page.on("pageerror", (error) => report(error.stack));
  page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => message.type() === "error" && report(message.text()));
  t.after(async () => {
    const whileOpen = [...problems];
    await context.close();
    assert.deepEqual(whileOpen, []);
  });
  await prepare?.(page);
  await page.goto(url);
  return page;
}

/** Waits until the page has answered any change of size, which makes it forget the pointer. */
const settle = (page) =>
  page.evaluate(
    () => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))),
  );

export const textOf = (page, selector) => page.locator(selector).innerText();
export const waitForText = (page, selector, hasText) =>
  page.locator(selector, { hasText }).waitFor();
export const waitForGraph = (page) =>
  page
    .locator("#flames-canvas")
    .waitFor()
    .then(() => settle(page));
export const fragmentOf = (page) =>
  page.evaluate(() => location.hash.slice(1)).then((text) => new URLSearchParams(text));

export const shownOf = (page) =>
  page.locator("#timeline").evaluate(({ dataset }) => [+dataset.from, +dataset.to]);

/** Firefox does not report a download that a script began, so its folder is watched. */
async function takeDownloadedFile() {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(100)) {
    const [name, ...others] = await readdir(downloadsPath);
    if (!name || name.endsWith(".part") || others.length > 0) continue;
    const bytes = await readFile(join(downloadsPath, name));
    if (bytes.length === 0) continue;
    await rm(join(downloadsPath, name));
    return { name, bytes };
  }
  assert.fail("nothing was downloaded");
}

export async function downloadBy(page, selector) {
  if (IS_FIREFOX) return page.click(selector, { noWaitAfter: true }).then(takeDownloadedFile);
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(selector)]);
  return { name: file.suggestedFilename(), bytes: await readFile(await file.path()) };
}

/** Drags across the timeline so as to select the seconds from `from` up to `to`. */
export async function dragSeconds(page, from, to) {
  const timeline = page.locator("#timeline");
  const box = await timeline.boundingBox();
  const moveTo = async (second) => {
    const shown = await shownOf(page);
    const part = (second + 0.5 - shown[0]) / (shown[1] - shown[0]);
    await page.mouse.move(box.x + AXIS_WIDTH + part * (box.width - AXIS_WIDTH), box.y + 30);
    return shown[1];
  };
  // A live timeline may slide between the aim and the press; then the drag is made again.
  for (;;) {
    const end = await moveTo(from);
    await page.mouse.down();
    if (Number(await timeline.getAttribute("data-to")) === end) break;
    await page.keyboard.press("Escape");
    await page.mouse.up();
  }
  await moveTo(to - 1);
  await page.mouse.up();
}

/** Points at a row of the flame graph, `part` of the way across. Returns the name there. */
export async function pointAt(page, depth, part) {
  await settle(page);
  const box = await page.locator("#flames-canvas").boundingBox();
  await page.mouse.move(box.x + part * box.width, box.y + (depth + 0.5) * ROW_HEIGHT);
  return page
    .locator("#tooltip")
    .evaluate((tip) => (tip.hidden ? null : tip.firstChild.textContent));
}

/** Points at a function on the vertical line `part` of the way across. Returns its depth. */
export async function pointAtFunction(page, name, part) {
  const seen = [];
  for (let depth = 0; seen.at(-1) !== null; depth++) {
    seen.push(await pointAt(page, depth, part));
    if (seen.at(-1) === name) return depth;
  }
  assert.fail(`${name} is not among ${seen.join(", ")}`);
}

export async function clickPointer(page) {
  await page.mouse.down();
  await page.mouse.up();
}

/** The colour drawn near the top of a row, clear of any text. */
export async function colorAt(page, depth, part) {
  await settle(page);
  return page.locator("#flames-canvas").evaluate(
    (canvas, [x, y]) => {
      const [red, green, blue, alpha] = canvas
        .getContext("2d")
        .getImageData(x * canvas.width, y, 1, 1).data;
      return { red, green, blue, alpha };
    },
    [part, depth * ROW_HEIGHT + 1],
  );
}

/** A table's rows, each as its cells' words. */
export function tableOf(page, selector = "#functions") {
  return page
    .locator(`${selector} tbody tr`)
    .evaluateAll((rows) =>
      rows.map((row) =>
        [...row.cells].map((cell) =>
          [...cell.childNodes].map((node) => node.textContent).join(" "),
        ),
      ),
    );
}

export async function searchFor(page, query) {
  await page.fill("#search", query);
  return textOf(page, "#matched");
}
