// A server for large messages, which does as little with their bytes as it can.
// Usage: bulk-server.js [json|events]; without an argument it speaks over stdio, and otherwise over HTTP in that form.
import { createServer } from "node:http";
import { FLOODS, RESULTS } from "./bulk.js";

/** How much of a request is read. Its id and its tool's name come before its arguments. */
const HEAD = 400;
const FLOOD_MS = 1000;
const RECEIVED = '{"content":[{"type":"text","text":"received"}]}';
const REFUSED = '{"content":[{"type":"text","text":"received"}],"isError":true}';
const prepared = {};

/** Writes one line over and over, as fast as the stream takes it. */
async function flood({ stream, line }) {
  const lines = Buffer.from(`${line}\n`.repeat(Math.ceil(65_536 / line.length)));
  for (const end = performance.now() + FLOOD_MS; performance.now() < end;)
    await new Promise((resolve) => process[stream].write(lines, resolve));
}

async function resultOf(method, head) {
  if (method === "initialize")
    return '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bulk","version":"1"}}';
  if (method === "tools/list") {
    const names = ["take", "refuse", ...Object.keys(RESULTS), ...Object.keys(FLOODS)];
    return JSON.stringify({ tools: names.map((name) => ({ name, inputSchema: { type: "object" } })) });
  }
  if (method !== "tools/call") return undefined;
  const [, tool] = /"name":"(\w+)"/.exec(head);
  if (tool === "refuse") return REFUSED;
  if (FLOODS[tool]) await flood(FLOODS[tool]);
  return RESULTS[tool] ? (prepared[tool] ??= Buffer.from(JSON.stringify(RESULTS[tool]()))) : RECEIVED;
}

/** The pieces of the reply to a message that begins with `head`. */
async function answer(head) {
  const [, id, method] = /"id":(\d+),"method":"([^"]+)"/.exec(head) ?? [];
  if (!id) return [];
  const result = await resultOf(method, head);
  const error = '"error":{"code":-32601,"message":"Method not found"}';
  return [`{"jsonrpc":"2.0","id":${id},`, ...(result ? ['"result":', result] : [error]), "}\n"];
}

function send(stream, pieces) {
  stream.cork();
  for (const piece of pieces) stream.write(piece);
  stream.uncork();
}

const [form] = process.argv.slice(2);
if (form) {
  const server = createServer((request, response) => {
    let head = "";
    request.on("data", (chunk) => (head += chunk.latin1Slice(0, Math.min(chunk.length, HEAD - head.length))));
    request.on("end", async () => {
      const pieces = await answer(head);
      if (!pieces.length) return response.writeHead(request.method === "POST" ? 202 : 405).end();
      response.writeHead(200, { "content-type": form === "json" ? "application/json" : "text/event-stream" });
      send(response, form === "json" ? pieces : ["data: ", ...pieces, "\n"]);
      response.end();
    });
  }).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
} else {
  let head = "";
  process.stdin.on("data", (chunk) => {
    for (let at = 0; at < chunk.length;) {
      const end = chunk.indexOf(10, at);
      head += chunk.latin1Slice(at, Math.min(end < 0 ? chunk.length : end, at + HEAD - head.length));
      if (end < 0) break;
      void answer(head).then((pieces) => send(process.stdout, pieces));
      [head, at] = ["", end + 1];
    }
  });
}
