// The thread of bystander.js. It sends a call whenever one is due, however many still wait for their replies.
import { parentPort, workerData } from "node:worker_threads";
import { httpLine } from "./load.js";

const INTERVAL_NS = 5_000_000n;
const CONNECTIONS = 32;
const WARM_UP_CALLS = 500;

const { url, headers, tool } = workerData;
const idle = await Promise.all(Array.from({ length: CONNECTIONS }, () => httpLine(url, headers)));
let lastId = 0;

function call(line) {
  const id = ++lastId;
  const params = { name: tool, arguments: { message: `hello ${id}` } };
  return new Promise((resolve) =>
    line.send(JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params }), false, ({ ok, head }) => {
      if (!ok || !head.includes(`"hello ${id}"`)) throw new Error(`a wrong reply to ${id}: ${head}`);
      resolve();
    }),
  );
}

const calls = [];
const unsent = [];
let stopped = false;

async function sendOn(line) {
  while (unsent.length) {
    const due = unsent.shift();
    await call(line);
    calls.push({ due, waitMs: Number(process.hrtime.bigint() - due) / 1e6 });
  }
  idle.push(line);
  reportIfDone();
}

function reportIfDone() {
  if (stopped && idle.length === CONNECTIONS) parentPort.postMessage(calls);
}

while (lastId < WARM_UP_CALLS) await call(idle[lastId % CONNECTIONS]);
let next = process.hrtime.bigint();
const pace = setInterval(() => {
  for (const now = process.hrtime.bigint(); next <= now; next += INTERVAL_NS) {
    unsent.push(next);
    if (idle.length) void sendOn(idle.shift());
  }
}, 1);
parentPort.postMessage("ready");
parentPort.once("message", () => {
  clearInterval(pace);
  stopped = true;
  reportIfDone();
});
