import assert from "node:assert/strict";
import { imageResult, records, recordsResult, tools } from "./payloads.js";

const ENVELOPE =
  '"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"io.modelcontextprotocol/clientCapabilities":{"elicitation":{},"roots":{}}';
const hasId = (ends, id) => ends.includes(`"id":${id},`) || ends.includes(`"id":${id}}`);

/** Each takes the target, which says how its tools are named and which era it is spoken to in. */
function workload(
  title,
  connections,
  method,
  name,
  { params = () => "", meta = "", mark = () => '"result"', atLeast = 0, verify },
) {
  const forTarget = ({ prefix = "", modern }) => {
    const subject = name && (method === "tools/call" ? prefix + name : name);
    const metas = [meta, modern && ENVELOPE].filter(Boolean).join();
    const fixed = [
      subject && `"${method === "tools/call" ? "name" : "uri"}":"${subject}"`,
      metas && `"_meta":{${metas}}`,
    ]
      .filter(Boolean)
      .join();
    return {
      headers: modern
        ? { "mcp-protocol-version": "2026-07-28", "mcp-method": method, ...(subject && { "mcp-name": subject }) }
        : {},
      request: (id) => `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":{${fixed}${params(id)}}}`,
      check: (ends, size, id) => size >= atLeast && hasId(ends, id) && ends.includes(mark(id)),
      verify: verify && (({ result }, text) => verify(result, text, prefix)),
    };
  };
  return { title, connections, forTarget };
}

const echo = { params: (id) => `,"arguments":{"message":"hello ${id}"}`, mark: (id) => `"hello ${id}"` };
const large = (expected) => ({
  params: () => ',"arguments":{}',
  atLeast: JSON.stringify(expected).length,
  verify: ({ content }) => assert.deepEqual(content, expected.content, "the result's content differs"),
});
const sending = (size) => {
  const text = `,"arguments":${JSON.stringify({ rows: records(size) })}`;
  return { params: () => text, mark: () => '"text":"received"' };
};

export const listOf = (count) =>
  workload(`tools/list, ${count} tools`, 4, "tools/list", undefined, {
    atLeast: count * 100,
    verify: (result) => assert.equal(result.tools.length, count),
  });

/** The list must have each of the upstream's tools once, on one page. A gateway may add tools and fields of its own. */
const listing = (expected) => ({
  atLeast: JSON.stringify(expected).length,
  verify(result, _, prefix) {
    assert(!result.nextCursor, "the list comes in pages");
    const listed = new Map(result.tools.map((tool) => [tool.name, tool]));
    assert.equal(listed.size, result.tools.length, "the list has a name twice");
    for (const { name, description, inputSchema } of expected) {
      const tool = listed.get(prefix + name);
      assert(tool?.description?.includes(description), `the list lacks ${prefix}${name} or its description`);
      assert.deepEqual(tool.inputSchema.properties, inputSchema.properties, `${prefix}${name} has another schema`);
    }
  },
});

export const WORKLOADS = {
  small: workload("small call, 32 connections", 32, "tools/call", "echo", echo),
  single: workload("small call, 1 connection", 1, "tools/call", "echo", echo),
  list: workload("tools/list, 500 tools", 4, "tools/list", undefined, listing(tools(500))),
  records: workload("256 KiB of JSON in a text block", 4, "tools/call", "records", large(recordsResult(2 ** 18))),
  image: workload("4 MiB image", 2, "tools/call", "image", large(imageResult(2 ** 22))),
  huge: workload("40 MiB image", 1, "tools/call", "huge", large(imageResult(10 * 2 ** 22))),
  arguments: workload("1 MiB of arguments", 2, "tools/call", "echo", sending(2 ** 20)),
  hugeArguments: workload("10 MiB of arguments", 1, "tools/call", "echo", sending(10 * 2 ** 20)),
  read: workload("resource read, 32 connections", 32, "resources/read", "note://one", { mark: () => "received" }),
  progress: workload("call with 100 progress notices", 8, "tools/call", "progress", {
    ...echo,
    meta: '"progressToken":"p"',
    atLeast: 9000,
    verify: (_, text) => assert.equal(text.split('"progressToken":"p"').length, 101),
  }),
};

export const REST_CALL = {
  title: "small call, 32 connections",
  connections: 32,
  forTarget: () => ({
    request: (id) => `{"name":"b__echo"${echo.params(id)}}`,
    check: (ends, _, id) => ends.includes(echo.mark(id)),
  }),
};
