// The index page: what is on, what the profiler costs, and commands to copy.

import { commandRows, shellQuote } from "./commands.js";
import { find, make } from "./dom.js";
import { startHeader } from "./header.js";
import { readingsOf, warningsOf } from "./health.js";
import { canSnapshot, distinctKinds, titleOf } from "./kinds.js";
import { Program } from "./program.js";
import { messageOf, needsToken, poll, request, routeUrl } from "./server.js";
import { saveFile } from "./source.js";
import { formatView, parseView } from "./view.js";

/** @import { Kind, Query, Status } from "./server.js" */

const STATUS_POLL_MS = 3000;
const DOWNLOAD_SECONDS = 30;
const DOWNLOAD_LIMIT_SECONDS = 180;

const program = new Program(showWarnings);
const tokenForm = find("token-form", HTMLElement);
const tokenBox = find("token", HTMLInputElement);
let downloadFailure = "";

/**
 * The page saves the file itself, so that it can show the wait and any failure.
 * @param {Kind} kind
 */
function downloadLink(kind) {
  const { route } = kind;
  /** @type {Query} */
  const query = canSnapshot(kind) ? {} : { seconds: DOWNLOAD_SECONDS };
  const verb = program.status?.past ? "Last" : "Record";
  const label = canSnapshot(kind) ? "Download" : `${verb} ${DOWNLOAD_SECONDS} s`;
  const link = make("a", { href: routeUrl(route, query) }, label);
  link.onclick = async (event) => {
    event.preventDefault();
    if (link.textContent !== label) return;
    link.textContent = "Waiting…";
    downloadFailure = "";
    try {
      const file = await request(route, query, { seconds: DOWNLOAD_LIMIT_SECONDS });
      saveFile(file, `${program.status?.name}-${route}`, "pb.gz");
    } catch (error) {
      downloadFailure = `The download failed: ${messageOf(error)}`;
    }
    link.textContent = label;
    showWarnings();
  };
  return link;
}

/** @param {Kind} kind */
function kindRow(kind) {
  const explore = routeUrl("ui") + formatView({ ...parseView(""), kind: kind.route });
  const actions = kind.on
    ? [make("a", { href: explore }, "Explore"), downloadLink(kind)]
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

function showCommands() {
  if (!program.status) return;
  const token = tokenForm.hidden ? "" : tokenBox.value.trim() || "TOKEN";
  find("commands", HTMLElement).replaceChildren(...commandRows(program.status, token));
}

/** @param {Status} status */
function showOverview(status) {
  find("title", HTMLElement).textContent = status.name;
  find("command-line", HTMLElement).textContent = status.command_line.map(shellQuote).join(" ");
  find("version", HTMLElement).textContent = `pprofd ${status.version}`;
  find("profiles", HTMLElement).replaceChildren(...distinctKinds(status).map(kindRow));
  showCommands();
  for (const id of ["health", "metrics"]) find(id, HTMLElement).hidden = Boolean(status.past);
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
}

function showWarnings() {
  const { status, failure } = program;
  program.showWarnings([downloadFailure, ...(status && !failure ? warningsOf(status) : [])]);
}

async function refresh() {
  const { hasChanged } = await program.refresh();
  const { status, failure } = program;
  if (status && !failure) {
    if (hasChanged) {
      tokenForm.hidden = !(await needsToken());
      showOverview(status);
    }
    showHealth(status);
  }
  showWarnings();
}

startHeader();
tokenBox.addEventListener("input", showCommands);
await refresh();
poll(refresh, STATUS_POLL_MS);
