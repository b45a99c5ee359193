// The flame graph as a control: scrolling, pointing, zooming and keys. The canvas is only as tall
// as its window and is repainted on scrolling, since a deep stack would outgrow any canvas.

import { clamp } from "./canvas.js";
import { find } from "./dom.js";
import { Layout, ROW_HEIGHT } from "./flame-layout.js";
import { paintFlames } from "./flame-paint.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { heaviestMatch } from "./tree.js";

/** @import { Box } from "./flame-layout.js" */
/** @import { Scene } from "./flame-paint.js" */
/** @import { Func } from "./profile.js" */
/** @import { TreeNode } from "./tree.js" */

const ROWS_ABOVE = 3;

export class FlameGraph {
  #scroller = find("flames", HTMLElement);
  #extent = find("flames-extent", HTMLElement);
  #canvas = find("flames-canvas", HTMLCanvasElement);
  #outline = find("flames-cursor", HTMLElement);
  /** @type {Scene | null} */
  #scene = null;
  /** @type {Layout | null} */
  #layout = null;
  /** @type {Box | undefined} Under the pointer, or reached by the keys. */
  #cursor;
  /** @type {HTMLElement[]} */
  #description = [];
  #isTouched = false;
  #onZoom;
  #describe;

  /**
   * @param {(node: TreeNode) => void} onZoom
   * @param {(box: Box) => HTMLElement[]} describe
   */
  constructor(onZoom, describe) {
    this.#onZoom = onZoom;
    this.#describe = describe;
    const canvas = this.#canvas;
    canvas.addEventListener(
      "pointerdown",
      (event) => (this.#isTouched = event.pointerType === "touch"),
    );
    canvas.addEventListener("pointermove", (event) => {
      if (event.pointerType !== "touch") this.#point(this.#boxAt(event), event);
    });
    canvas.addEventListener("pointerleave", (event) => {
      if (event.pointerType !== "touch") this.#point(undefined);
    });
    canvas.addEventListener("pointercancel", () => this.#point(undefined));
    canvas.addEventListener("click", (event) => this.#click(event));
    this.#scroller.addEventListener("blur", () => this.#point(undefined));
    this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    this.#scroller.addEventListener("scroll", () => this.#paint());
    new ResizeObserver(() => this.#redraw()).observe(this.#scroller);
  }

  /** @param {Scene} scene */
  show(scene) {
    const hasMoved = scene.zoomed !== this.#scene?.zoomed;
    const hasSearched = scene.matches !== this.#scene?.matches;
    this.#scene = scene;
    this.#redraw();
    if (hasMoved) this.#scrollTo(scene.zoomed.depth * ROW_HEIGHT);
    if (hasSearched && scene.matches) this.#scrollToMatch(scene.zoomed, scene.matches);
  }

  /**
   * Stays where it is, unless a match elsewhere is over twice as wide as those in sight.
   * @param {TreeNode} zoomed
   * @param {Set<Func>} matches
   */
  #scrollToMatch(zoomed, matches) {
    const { scrollTop, clientHeight } = this.#scroller;
    const inSight = this.#layout?.between(scrollTop, scrollTop + clientHeight - ROW_HEIGHT) ?? [];
    const weight = inSight
      .filter(({ node, slivers }) => !slivers && matches.has(node.func))
      .reduce((most, { node }) => Math.max(most, node.weight), 0);
    const match = heaviestMatch(zoomed, matches, 2 * weight);
    if (match && this.#boxesAt(match.depth).some((box) => box.node === match))
      this.#scrollTo(match.depth * ROW_HEIGHT);
  }

  /** @param {number} top of a row that is to be in the upper half */
  #scrollTo(top) {
    const { scrollTop, clientHeight } = this.#scroller;
    if (top < scrollTop || top > scrollTop + clientHeight / 2) {
      this.#scroller.scrollTop = top - ROWS_ABOVE * ROW_HEIGHT;
    }
  }

  #redraw() {
    if (!this.#scene) return;
    this.#point(undefined);
    this.#layout = new Layout(this.#scene.zoomed, this.#scroller.clientWidth);
    this.#extent.style.height = `${this.#layout.height}px`;
    this.#canvas.style.height = `${this.#scroller.clientHeight}px`;
    this.#paint();
  }

  #paint() {
    if (!this.#scene || !this.#layout) return;
    paintFlames(this.#canvas, this.#layout, this.#scroller.scrollTop, this.#scene);
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const row = this.#layout?.row(Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT));
    return row?.find(({ left, width }) => offsetX >= left && offsetX < left + width);
  }

  /**
   * A finger cannot hover, so its first tap on a box shows the details and its second zooms.
   * @param {MouseEvent} event
   */
  #click(event) {
    const box = this.#boxAt(event);
    if (this.#isTouched && box !== this.#cursor) this.#point(box, event);
    else this.#zoomTo(box?.node);
  }

  /** @param {TreeNode | null | undefined} node */
  #zoomTo(node) {
    if (node && node !== this.#scene?.zoomed) this.#onZoom(node);
  }

  /**
   * @param {Box | undefined} box
   * @param {MouseEvent} [pointer] absent when the keys led here
   */
  #point(box, pointer) {
    if (box && box !== this.#cursor) this.#description = this.#describe(box);
    this.#cursor = box;
    this.#outline.hidden = !box;
    this.#canvas.classList.toggle("pointing", Boolean(box));
    if (!box) return hideTooltip();
    Object.assign(this.#outline.style, {
      left: `${box.left}px`,
      top: `${box.top}px`,
      width: `${box.width - 1}px`,
      height: `${ROW_HEIGHT - 1}px`,
    });
    if (pointer) return showTooltip(this.#description, pointer.clientX, pointer.clientY);
    this.#outline.scrollIntoView({ block: "nearest" });
    const { left, bottom } = this.#outline.getBoundingClientRect();
    showTooltip(this.#description, left, bottom);
  }

  /**
   * Where an arrow key leads, if anywhere.
   * @param {TreeNode} node
   * @param {string} key
   */
  #neighbor(node, key) {
    if (key === "ArrowUp") return node.parent;
    if (key === "ArrowDown")
      return this.#boxesAt(node.depth + 1).find((box) => box.node.parent === node)?.node;
    const row = this.#boxesAt(node.depth);
    const index = row.findIndex((box) => box.node === node) + (key === "ArrowLeft" ? -1 : 1);
    return row[clamp(index, 0, row.length - 1)].node;
  }

  /** @param {number} depth */
  #boxesAt(depth) {
    return (this.#layout?.row(depth) ?? []).filter((box) => !box.slivers);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (!this.#scene || event.altKey || event.ctrlKey || event.metaKey) return;
    const { zoomed } = this.#scene;
    const node = this.#cursor?.node ?? zoomed;
    if (event.key === "Enter") this.#zoomTo(node);
    else if (event.key === "Backspace") this.#zoomTo(zoomed.parent);
    else if (event.key.startsWith("Arrow")) {
      const next = this.#neighbor(node, event.key) ?? node;
      this.#point(this.#boxesAt(next.depth).find((box) => box.node === next));
    } else return;
    event.preventDefault();
  }
}
