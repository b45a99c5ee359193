// node --expose-gc churn.cjs SECONDS: makes, optimizes, deoptimizes and drops functions, so that the
// collector moves them and gives their addresses to others. Script N runs only under anchor_(N % 7).
const vm = require("node:vm");

const ANCHORS = 7;

/** @type {((work: (seed: number | string) => number) => number)[]} */
const anchors = Array.from({ length: ANCHORS }, (_, n) => vm.runInThisContext(`
  (function anchor_${n}(work) { return work(1) + work(2) + work(0.5) + work("3"); })`,
{ filename: "anchors.js" }));

/** @param {number} n */
function compile(n) {
  return vm.runInThisContext(`
    (function outer_${n}(seed) {
      function inner_${n}(i) { return [i, seed + i, { i }]; }
      let sum = 0;
      for (let i = 0; i < 20000; i++) {
        const closure_${n} = () => inner_${n}(i).length;
        sum += closure_${n}();
      }
      return sum;
    })`, { filename: `script_${n}.js` });
}

const end = Date.now() + Number(process.argv[2]) * 1000;
const results = new Set();
for (let n = 0; n === 0 || Date.now() < end; n++) {
  results.add(anchors[n % ANCHORS](compile(n)));
  if (n % 4 === 0) globalThis.gc?.();
}
console.log([...results].join(), "done");
process.stdin.once("data", () => process.stdin.destroy());
