// Shell commands for this very server, with buttons that copy them.

import { make } from "./dom.js";
import { routeUrl } from "./server.js";

/** @import { Query, Status } from "./server.js" */

const COPIED_MS = 1500;

/** @param {string} word */
export function shellQuote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * @param {Status} status
 * @param {string} token empty if none is needed
 * @returns {[purpose: string, command: string][]}
 */
function commandsFor(status, token) {
  const user = token && `pprofd:${encodeURIComponent(token)}@`;
  /** @type {(route: string, query?: Query) => string} */
  const url = (route, query) => shellQuote(routeUrl(route, query).replace("//", `//${user}`));
  const isOn = (/** @type {string} */ route) =>
    status.profiles.some((kind) => kind.route === route && kind.on);
  const { past, history_seconds, profiles } = status;
  if (past && history_seconds === 0)
    return [["The hottest functions", `go tool pprof -top ${url(profiles[0].route)}`]];
  /** @type {[boolean, string, string][]} */
  const commands = [
    [
      history_seconds > 0,
      "The last five minutes, at once",
      `go tool pprof -top ${url("profile", past ? { seconds: 300 } : { from: "-5m", to: "now" })}`,
    ],
    [!past, "The next 30 seconds", `go tool pprof -http=: ${url("profile", { seconds: 30 })}`],
    [
      true,
      "Folded stacks, for other tools",
      `curl ${url("profile", { seconds: 10, format: "folded" })}`,
    ],
    [
      isOn("threads"),
      `What every thread ${past ? "was" : "is"} doing`,
      `curl ${url("threads", { debug: past ? 1 : 2 })}`,
    ],
    [isOn("heap"), `What ${past ? "held" : "holds"} memory`, `go tool pprof -top ${url("heap")}`],
  ];
  return commands.filter(([applies]) => applies).map(([, purpose, command]) => [purpose, command]);
}

/**
 * The Clipboard API is missing on plain HTTP, which is how this page is often served.
 * @param {HTMLElement} code
 * @param {HTMLElement} button
 */
function copy(code, button) {
  getSelection()?.selectAllChildren(code);
  if (!document.execCommand("copy")) return;
  getSelection()?.removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
}

/**
 * @param {Status} status
 * @param {string} token empty if none is needed
 */
export function commandRows(status, token) {
  return commandsFor(status, token).map(([purpose, command]) => {
    const code = make("code", {}, command);
    const button = make(
      "button",
      { className: "button", onclick: () => copy(code, button) },
      "Copy",
    );
    return make("li", {}, make("span", {}, purpose), code, button);
  });
}
