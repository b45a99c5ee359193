// The timeline's lanes.

import { formatValue } from "./format.js";

/**
 * @typedef {object} Lane
 * @property {"cpu" | "waiting" | "memory"} id a member of a point, and a colour of the palette
 * @property {string} title
 * @property {number} minScale keeps an idle program's noise from filling the lane
 * @property {(value: number) => string} format
 */

/** @param {number} value */
const roughly = (value) => formatValue(Number(value.toFixed(value < 10 ? 1 : 0)), "count");

/** @type {Lane[]} */
export const LANES = [
  { id: "cpu", title: "CPU", minScale: 0.02, format: (cores) => `${roughly(100 * cores)}%` },
  {
    id: "waiting",
    title: "Waiting",
    minScale: 1,
    format: (threads) => `${roughly(threads)} thread${roughly(threads) === "1" ? "" : "s"}`,
  },
  { id: "memory", title: "Memory", minScale: 1, format: (bytes) => formatValue(bytes, "bytes") },
];
