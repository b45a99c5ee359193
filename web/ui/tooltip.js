// The one floating panel, which the timeline and the flame graph share.

import { clamp } from "./canvas.js";
import { find } from "./dom.js";

const OFFSET = 14;
const panel = find("tooltip", HTMLElement);

/**
 * Shows it near a point of the window, wholly in sight.
 * @param {HTMLElement[]} content
 * @param {number} x
 * @param {number} y
 */
export function showTooltip(content, x, y) {
  if (content[0] !== panel.firstChild) panel.replaceChildren(...content);
  panel.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = panel;
  const fitsBelow = y + OFFSET + height < innerHeight;
  panel.style.left = `${clamp(x + OFFSET, 0, innerWidth - width - OFFSET)}px`;
  panel.style.top = `${fitsBelow ? y + OFFSET : Math.max(0, y - 2 * OFFSET - height)}px`;
}

export function hideTooltip() {
  panel.hidden = true;
}
