/**
 * @param {number} n
 * @returns {number}
 */
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function roundTrip() {
  const rows = Array.from({ length: 5000 }, (_, id) => ({ id, name: `row ${id}` }));
  return JSON.parse(JSON.stringify(rows)).length;
}

for (let round = 0; fibonacci(28) + roundTrip() > 0; round++) {
  if (round === 20) console.log("warm");
}
