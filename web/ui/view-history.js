// The view, and its entry in the browser's history. Each entry names the take that it shows, so
// that Back brings back the same files.

import { sourceKey } from "./source.js";
import { formatView, parseView } from "./view.js";

/** @import { Query } from "./server.js" */
/** @import { View } from "./view.js" */

export class ViewHistory {
  view = parseView(location.hash);
  /** Ids differ from those of the page's earlier loads. */
  takeId = Date.now();
  /** @type {Query | null} Extra parameters of a take that is yet to begin. Null after Back. */
  order = {};
  #newestId = this.takeId;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    addEventListener("popstate", ({ state }) => {
      const view = parseView(location.hash);
      if (typeof state === "number") [this.view, this.takeId, this.order] = [view, state, null];
      else this.#setView(view);
      onChange();
    });
  }

  /** @param {Query} [extra] */
  #orderTake(extra = {}) {
    this.takeId = ++this.#newestId;
    this.order = extra;
  }

  /** @param {View} view */
  #setView(view) {
    if (sourceKey(view) !== sourceKey(this.view)) this.#orderTake();
    this.view = view;
  }

  #push() {
    history.pushState(this.takeId, "", formatView(this.view));
  }

  /** @param {Partial<View>} changes */
  change(changes) {
    const before = this.view;
    this.#setView({ ...before, ...changes });
    // Back should undo a search, not each letter of it.
    const isTyping = Boolean(
      changes.search && before.search && document.activeElement?.id === "search",
    );
    if (!isTyping && formatView(this.view) !== formatView(before)) this.#push();
    this.#onChange();
  }

  /**
   * Fetches anew, even if the view stays the same.
   * @param {Partial<View>} changes
   * @param {Query} [extra] parameters for this request alone, which no link repeats
   */
  reload(changes, extra) {
    this.view = { ...this.view, ...changes };
    this.#orderTake(extra);
    this.#push();
    this.#onChange();
  }

  /** @param {{ view: View, takeId: number }} entry */
  revisit({ view, takeId }) {
    [this.view, this.takeId, this.order] = [view, takeId, null];
    this.#push();
    this.#onChange();
  }

  /**
   * Changes the present entry, and adds none.
   * @param {Partial<View>} changes
   * @param {boolean} hasBegun whether its take has, so that other files would need a new one
   */
  amend(changes, hasBegun) {
    const view = { ...this.view, ...changes };
    if (hasBegun) this.#setView(view);
    else this.view = view;
    if (formatView(view) !== location.hash || history.state !== this.takeId)
      history.replaceState(this.takeId, "", formatView(view));
  }
}
