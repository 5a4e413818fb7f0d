// A cheap server, so that the gateway in front of it is what is measured.
// Usage: upstream.js [--http] [--tools FILE]; it speaks legacy MCP over stdio unless told.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { parseArgs } from "node:util";
import { imageResult, recordsResult, tools } from "./payloads.js";

const { values } = parseArgs({ options: { http: { type: "boolean" }, tools: { type: "string" } } });
const once = (make) => {
  let value;
  return () => (value ??= Buffer.from(JSON.stringify(make())));
};
const list = once(() => ({ tools: values.tools ? JSON.parse(readFileSync(values.tools, "utf8")) : tools(500) }));
const LARGE = {
  records: once(() => recordsResult(2 ** 18)),
  image: once(() => imageResult(2 ** 22)),
  huge: once(() => imageResult(10 * 2 ** 22)),
};
const text = (words) => `{"content":[{"type":"text","text":${JSON.stringify(words)}}]}`;

/** What to write for one message. */
function answer(line) {
  // Large arguments are not parsed, or this server would be the bottleneck.
  const { id, method, params } =
    line.length > 65_536
      ? { id: JSON.parse(/"id":(\d+|"[^"]*")/.exec(line.slice(0, 50) + line.slice(-50))[1]), method: "large" }
      : JSON.parse(line);
  if (id === undefined) return [];
  const reply = (result) => [`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`, result, "}\n"];
  if (method === "large") return reply(text("received"));
  if (method === "ping") return reply("{}");
  if (method === "tools/list") return reply(list());
  if (method === "resources/list") return reply('{"resources":[{"uri":"note://one","name":"one"}]}');
  if (method === "resources/read") return reply('{"contents":[{"uri":"note://one","text":"received"}]}');
  if (method === "initialize") {
    return reply(
      JSON.stringify({
        protocolVersion: params.protocolVersion,
        capabilities: { tools: {}, resources: {} },
        serverInfo: { name: "bench", version: "1" },
      }),
    );
  }
  if (method !== "tools/call")
    return [`${JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } })}\n`];
  const steps = Array.from(
    { length: params.name === "progress" ? 100 : 0 },
    (_, progress) =>
      `${JSON.stringify({ jsonrpc: "2.0", method: "notifications/progress", params: { progressToken: params._meta.progressToken, progress } })}\n`,
  );
  return [...steps, ...reply(LARGE[params.name]?.() ?? text(params.arguments.message))];
}

if (values.http) {
  const server = createServer((request, response) => {
    let body = "";
    request.setEncoding("latin1").on("data", (chunk) => (body += chunk));
    request.on("end", () => {
      const parts = request.method === "POST" ? answer(body) : [];
      response.statusCode = request.method !== "POST" ? 405 : parts.length ? 200 : 202;
      response.setHeader("content-type", "application/json");
      response.end(
        parts.every((part) => typeof part === "string")
          ? parts.join("")
          : Buffer.concat(parts.map((part) => Buffer.from(part))),
      );
    });
  }).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
} else {
  let partial = "";
  process.stdin.setEncoding("latin1").on("data", (chunk) => {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    let pending = "";
    for (const part of lines.flatMap(answer)) {
      if (typeof part === "string") pending += part;
      else for (const piece of [pending, part]) process.stdout.write(piece, "latin1");
      if (typeof part !== "string") pending = "";
    }
    if (pending) process.stdout.write(pending, "latin1");
  });
}
