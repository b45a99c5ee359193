// The index page: what is on, what the profiler costs, and commands to copy.

import { commandRows, shellQuote } from "./commands.js";
import { find, make } from "./dom.js";
import { showProgram, startHeader } from "./header.js";
import { readingsOf, warningsOf } from "./health.js";
import { canSnapshot, distinctKinds, titleOf } from "./kinds.js";
import { fetchStatus, messageOf, poll, routeUrl } from "./server.js";
import { formatView, parseView } from "./view.js";

/** @import { Kind, Status } from "./server.js" */

const STATUS_POLL_MS = 5000;
const DOWNLOAD_SECONDS = 30;

/** @param {Kind} kind */
function kindRow(kind) {
  const explore = routeUrl("ui") + formatView({ ...parseView(""), kind: kind.route });
  const download = canSnapshot(kind)
    ? make("a", { href: routeUrl(kind.route) }, "Download")
    : make(
        "a",
        { href: routeUrl(kind.route, { seconds: DOWNLOAD_SECONDS }) },
        `Record ${DOWNLOAD_SECONDS} s`,
      );
  const actions = kind.on
    ? [make("a", { href: explore }, "Explore"), download]
    : [
        make(
          "span",
          { className: "faint" },
          ...(kind.flag ? ["Start with ", make("code", {}, kind.flag)] : []),
        ),
      ];
  return make(
    "li",
    {},
    make("span", { className: kind.on ? "badge on" : "badge" }, kind.on ? "On" : "Off"),
    make(
      "span",
      {},
      make("strong", {}, titleOf(kind)),
      make("code", { className: "faint" }, kind.route),
    ),
    make("span", { className: "faint" }, kind.description),
    make("span", { className: "actions" }, ...actions),
  );
}

/** @param {Status} status */
function showOverview(status) {
  showProgram(status);
  find("title", HTMLElement).textContent = status.name;
  find("command-line", HTMLElement).textContent = status.command_line.map(shellQuote).join(" ");
  find("version", HTMLElement).textContent = `pprofd ${status.version}`;
  find("profiles", HTMLElement).replaceChildren(...distinctKinds(status).map(kindRow));
  find("commands", HTMLElement).replaceChildren(...commandRows(status));
  find("health", HTMLElement).hidden = Boolean(status.past);
  find("overview", HTMLElement).hidden = false;
}

/** @param {Status} status */
function showHealth(status) {
  const cards = readingsOf(status).map(({ title, figure, detail }) =>
    make(
      "li",
      { className: "card" },
      make("span", {}, title),
      make("strong", {}, figure),
      make("span", { className: "faint" }, detail),
    ),
  );
  find("readings", HTMLElement).replaceChildren(...cards);
  showWarnings(warningsOf(status));
}

/** @param {string[]} warnings */
function showWarnings(warnings) {
  find("warnings", HTMLElement).replaceChildren(...warnings.map((text) => make("li", {}, text)));
}

async function refresh() {
  try {
    const status = await fetchStatus();
    if (find("overview", HTMLElement).hidden) showOverview(status);
    showHealth(status);
  } catch (error) {
    showWarnings([messageOf(error)]);
  }
}

startHeader();
await refresh();
poll(refresh, STATUS_POLL_MS);
