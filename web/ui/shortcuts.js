// Keys that work anywhere on the page. A control claims one with `aria-keyshortcuts`.

/** @param {() => void} onEscape */
export function startShortcuts(onEscape) {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (document.querySelector("dialog[open]")) return;
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
      // The browser's own Escape empties a search box; the next one leaves it.
      if (key === "Escape" && !target.value) target.blur();
      return;
    }
    if (key === "Escape") return onEscape();
    const control = document.querySelector(
      `[aria-keyshortcuts="${CSS.escape(key.toLowerCase())}"]`,
    );
    if (!(control instanceof HTMLElement) || !control.checkVisibility()) return;
    event.preventDefault();
    if (control instanceof HTMLInputElement) control.select();
    else control.click();
  });
}
