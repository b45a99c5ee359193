// node workload.cjs SCENARIO [ROUNDS]. Tests find lines by the comments that end them.
const vm = require("node:vm");
const { Worker, isMainThread, workerData } = require("node:worker_threads");

/** @param {number} seed */
function mix(seed) { // first of mix
  for (let i = 0; i < 200; i++) seed = (Math.imul(seed, 1103515245) + i) ^ (seed >>> 7); // mix
  return seed;
}

/** @param {number} seed */
function middle(seed) { // first of middle
  return mix(seed) & 0xffff; // middle
}

function compute() { // first of compute
  let sum = 0;
  for (let i = 0; i < 4000; i++) {
    sum ^= middle(i); // compute
  }
  return sum;
}

/**
 * @param {number} n
 * @returns {number}
 */
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

class Shape {
  /** @param {number} side */
  constructor(side) {
    this.corners = [side, side + 1, `side ${side}`];
  }

  /** JSON.stringify, which is C++, calls it. */
  toJSON() {
    return this.área𝒳();
  }

  área𝒳() {
    return fibonacci(11);
  }
}

function allocate() {
  return Array.from({ length: 6000 }, (_, side) => new Shape(side)); // anonymous
}

/** @param {Shape[]} shapes */
function throughNative(shapes) {
  return JSON.stringify(shapes.slice(0, 500)).length;
}

/** @type {Record<string, (a: Shape, b: Shape) => number>} */
const orders = {};
orders.inferred = function (a, b) {
  return mix(Number(a.corners[0])) - mix(Number(b.corners[0]));
};

/** @param {Shape[]} shapes */
function throughBuiltin(shapes) {
  return shapes.slice(0, 200).sort(orders.inferred).length;
}

/** @param {number} n */
function thrower(n) {
  throw new RangeError(`no ${n}`);
}

function catcher() {
  let caught = 0;
  for (let i = 0; i < 100; i++) {
    try {
      thrower(i);
    } catch {
      caught++;
    }
  }
  return caught;
}

function matcher() {
  return Number(/^(a|ab|b)*c/.test("ab".repeat(15)));
}

// Its function `run(n)` does two things n times: it calls one that counts down from 65535, and
// then the import `m.b`.
const WASM = Buffer.from(
  "0061736d0100000001080260000060017f00020701016d016200000303020101070701037275" +
  "6e00010a27021600034041ffff0310021000200041016b22000d000b0b0e000340200041016b22000d000b0b", "hex");

function calledByWasm() {
  fibonacci(17);
}

/** @type {((rounds: number) => void) | undefined} */
let runWasm;

function callWasm() {
  runWasm ??= /** @type {(rounds: number) => void} */ (
    new WebAssembly.Instance(new WebAssembly.Module(WASM), { m: { b: calledByWasm } }).exports.run);
  runWasm(20);
  return 1;
}

function mixed() {
  const shapes = allocate();
  return compute() + fibonacci(23) + throughNative(shapes) + throughBuiltin(shapes) + catcher() +
    matcher() + callWasm();
}

/** @param {number} milliseconds */
function napping(milliseconds) {
  return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds).length;
}

/** @type {Buffer[]} */
const hoard = [];

function hoarding() {
  if (hoard.length < 40) hoard.push(Buffer.alloc(1 << 20));
  return napping(5);
}

// Its scope keeps the names of so many variables in a table, and its lines end in every way.
const variables = Array.from({ length: 100 }, (_, i) => `v${i}`).join();
const crowded = vm.runInThisContext(
  `//\r\n//\r//\u2028//\n(function crowded(work) { let ${variables}; ` +
  `return work(() => [${variables}]); })`, { filename: "file:///odd%20place.js", lineOffset: 10 });

// Much of its time is spent making and leaving its frame, with no other above it but C++'s.
const brief = Array(2000).fill({ toJSON() {} });

function callBriefly() {
  return JSON.stringify(brief).length;
}

/** @type {Record<string, () => number>} */
const scenarios = { mixed, compute, hoarding, callBriefly, crowded: () => crowded(compute), nap: () => napping(1e6) };

function main() {
  const [name, rounds = Infinity] = isMainThread ? process.argv.slice(2) : [workerData];
  if (name === "workers") {
    for (const job of ["compute", "nap"]) new Worker(__filename, { workerData: job });
    return;
  }
  for (let round = 0; round < Number(rounds); round++) {
    scenarios[name]();
    if (round === 30) require("node:fs").writeSync(1, "ready\n");
  }
}

main();
