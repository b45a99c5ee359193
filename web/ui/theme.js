// Light or dark: the system's choice, until the reader makes another.

import { find } from "./dom.js";

const STORAGE_KEY = "pprofd-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();
const { dataset } = document.documentElement;

export function isDark() {
  return dataset.theme ? dataset.theme === "dark" : system.matches;
}

function toggleTheme() {
  dataset.theme = isDark() ? "light" : "dark";
  changes.dispatchEvent(new Event("change"));
  try {
    localStorage.setItem(STORAGE_KEY, dataset.theme);
  } catch {
    // With storage blocked, the choice lasts as long as the page.
  }
}

export function startThemeButton() {
  find("theme", HTMLButtonElement).addEventListener("click", toggleTheme);
}

/** @param {() => void} listener */
export function onThemeChange(listener) {
  changes.addEventListener("change", listener);
  system.addEventListener("change", listener);
}

try {
  dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "";
} catch {
  // With storage blocked, the system decides.
}
