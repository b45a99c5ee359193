// Opens the page on made-up data, in one browser for each file of tests.

import { after } from "node:test";
import { launchBrowser, open, tableOf, textOf, waitForGraph } from "./browser.js";
import { CPU_TYPES, serveCanned } from "./canned.js";
import { encodeProfile } from "./encode.js";

const browser = await launchBrowser();
after(() => browser.close());

export const cpuProfile = (seconds, samples, comments) =>
  encodeProfile({
    types: CPU_TYPES,
    seconds,
    comments,
    samples: samples.map(([stack, spent, labels]) => [stack, [spent * 100, spent * 1e9], labels]),
  });

export const PROFILE = cpuProfile(
  10,
  [
    ["main;walk;walk;parse:7|peek:30", 4, { thread: "io", pid: 42, constructor: "a" }],
    ["main;walk;walk;parse:9", 1, { thread: "io", pid: 42 }],
    ["main;walk;libc.so.6!memcpy", 2, { thread: "worker", pid: 43 }],
    ["main;operator()(int*);libc.so.6!memcpy", 3, { thread: "worker", pid: 43 }],
  ],
  ["Only part of this window is held."],
);
export const REFUSED = /Failed to load resource/;

export async function openCanned(t, routes, path = "ui", options = {}) {
  const server = await serveCanned({ profile: PROFILE, ...routes });
  const page = await open(t, browser, server.url + path, options);
  t.after(server.close);
  return { page, server };
}

export async function openGraph(...parameters) {
  const opened = await openCanned(...parameters);
  await waitForGraph(opened.page);
  return opened;
}

export const tooltipOf = async (page) => (await textOf(page, "#tooltip")).replace(/\s+/g, " ");
export const namesOf = async (page) => (await tableOf(page)).map(([name]) => name);
