// What the two canvases share.

export const FONT_FAMILY = 'Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif';

/**
 * Clears a canvas and matches it to the screen's pixels. The context draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function beginPaint(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== columns) canvas.width = columns;
  if (canvas.height !== rows) canvas.height = rows;
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the browser cannot draw on a canvas");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  // Any spacing turns off ligatures, which would draw the x of 0x40 as a multiplication sign.
  context.letterSpacing = "0.01px";
  context.textBaseline = "middle";
  return { context, width, height };
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}
