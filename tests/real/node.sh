# shellcheck shell=bash
cat >main.js <<'END'
const { Worker, isMainThread, parentPort } = require("worker_threads");
if (isMainThread) {
  try { (function deep() { deep(); })(); } catch (error) { console.log(error.name); }
  console.log(require("child_process").execSync("echo child").toString());
  console.log(require("zlib").gzipSync(Buffer.alloc(1e7)).length);
  process.on("SIGUSR2", () => process.exit(6));
  new Worker(__filename).on("message", (key) => {
    console.log(key);
    process.kill(process.pid, "SIGUSR2");
  });
  setTimeout(() => {}, 60000);
} else {
  parentPort.postMessage(require("crypto").pbkdf2Sync("a", "b", 3e5, 8, "sha256").toString("hex"));
}
END
run node main.js
