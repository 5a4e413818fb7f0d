// A server with one long list, which accepts every subscription.
// Usage: list-server.js KIND COUNT PAGE_SIZE ERA
import { createInterface } from "node:readline";
import { tools } from "./payloads.js";

const [kind, count, pageSize, era] = process.argv.slice(2).map((word) => Number(word) || word);
const made = (item) => () => Array.from({ length: count }, (_, index) => item(index));
const LISTS = {
  tools: ["tools/list", () => tools(count)],
  prompts: ["prompts/list", made((index) => ({ name: `prompt_${index}`, arguments: [{ name: "topic" }] }))],
  resources: [
    "resources/list",
    made((index) => ({ uri: `file:///project/src/${index}.ts`, name: `${index}.ts`, mimeType: "text/plain" })),
  ],
  resourceTemplates: [
    "resources/templates/list",
    made((index) => ({ uriTemplate: `db://table-${index}/{row}`, name: `table ${index}` })),
  ],
};
const [listMethod, make] = LISTS[kind];
const items = make();
const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true } };
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

function resultOf(method, { cursor = "0", protocolVersion } = {}) {
  const [from, to] = [Number(cursor), Number(cursor) + pageSize];
  if (method === listMethod) return { [kind]: items.slice(from, to), nextCursor: to < count ? String(to) : undefined };
  if (method === "initialize") return { protocolVersion, capabilities, serverInfo: { name: "lists", version: "1" } };
  if (method === "server/discover") return { supportedVersions: ["2026-07-28"], capabilities };
  const [empty] = Object.entries(LISTS).find(([, [own]]) => own === method) ?? [];
  return empty ? { [empty]: [] } : {};
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "subscriptions/listen") {
    const _meta = { "io.modelcontextprotocol/subscriptionId": id };
    send({ method: "notifications/subscriptions/acknowledged", params: { ...params, _meta } });
  } else if (id !== undefined)
    send({ id, result: { ...(era === "modern" && { resultType: "complete" }), ...resultOf(method, params) } });
}
