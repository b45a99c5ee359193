// Numbers and times as people read them.

export const NS_PER_SECOND = 1e9;
export const SECONDS_PER_MINUTE = 60;
export const SECONDS_PER_DAY = 86400;

/** @type {[number, string][]} */
const LENGTHS = [
  [SECONDS_PER_DAY, "d"],
  [3600, "h"],
  [SECONDS_PER_MINUTE, "min"],
  [1, "s"],
];

/** @type {Map<string, [number, string][]>} Largest first. */
const SCALES = new Map([
  [
    "nanoseconds",
    [
      [1e9, "s"],
      [1e6, "ms"],
      [1e3, "µs"],
      [1, "ns"],
    ],
  ],
  [
    "bytes",
    [
      [2 ** 40, "TiB"],
      [2 ** 30, "GiB"],
      [2 ** 20, "MiB"],
      [2 ** 10, "KiB"],
      [1, "B"],
    ],
  ],
]);
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
function formatNumber(value) {
  return (Math.abs(value) >= 100 ? WHOLE : THREE_DIGITS).format(value);
}

/**
 * @param {number} value
 * @param {string} unit as pprof names it
 */
export function formatValue(value, unit) {
  if (value === 0) return "0";
  const scale = SCALES.get(unit)?.find(([size]) => Math.abs(value) >= size);
  if (!scale) return formatNumber(value);
  return `${formatNumber(value / scale[0])} ${scale[1]}`;
}

/**
 * @param {number} change
 * @param {string} unit
 */
export function formatChange(change, unit) {
  const sign = change > 0 ? "+" : "−";
  return change === 0 ? "0" : sign + formatValue(Math.abs(change), unit);
}

/**
 * Never rounds something to nothing, nor a part to the whole.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  if (part === 0 || whole === 0) return "0%";
  if (part === whole) return "100%";
  const percent = (100 * part) / whole;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && percent < 100 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} count
 * @param {string} singular
 * @param {string} [plural]
 */
export function formatCount(count, singular, plural = `${singular}s`) {
  return `${WHOLE.format(count)} ${count === 1 ? singular : plural}`;
}

/**
 * A length of time, such as "210 ms", "2 min 3 s" or "6 d 4 h".
 * @param {number} seconds
 */
export function formatSeconds(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < SECONDS_PER_MINUTE) return formatValue(seconds * NS_PER_SECOND, "nanoseconds");
  const whole = Math.round(seconds);
  const first = LENGTHS.findIndex(([size]) => whole >= size);
  const [[large, largeUnit], [small, smallUnit]] = LENGTHS.slice(first);
  const rest = Math.floor((whole % large) / small);
  return `${Math.floor(whole / large)} ${largeUnit}${rest ? ` ${rest} ${smallUnit}` : ""}`;
}

/**
 * The time of day in the browser's zone.
 * @param {number} unixSeconds
 */
export function formatClock(unixSeconds) {
  return new Date(unixSeconds * 1000).toTimeString().slice(0, "00:00:00".length);
}

/** @param {number} unixSeconds */
export function formatDay(unixSeconds) {
  return DAY.format(unixSeconds * 1000);
}

/**
 * The time of day, after its date unless that goes without saying.
 * @param {number} unixSeconds
 * @param {number} [known] an instant whose date the reader knows
 */
export function formatInstant(unixSeconds, known = Date.now() / 1000) {
  const [day, knownDay] = [unixSeconds, known].map((each) => new Date(each * 1000).toDateString());
  const clock = formatClock(unixSeconds);
  return day === knownDay ? clock : `${formatDay(unixSeconds)} ${clock}`;
}

/** @param {import("./view.js").Range} range */
export function formatRange({ from, to }) {
  return `${formatInstant(from)} – ${formatInstant(to, from)} (${formatSeconds(to - from)})`;
}
