// A daemon in front of bulk-server.js, and the ways to call it.
import { RESULTS } from "./bulk.js";
import { httpLine } from "./load.js";
import { CLI, here, httpServer, INITIALIZE, initialize, overStdio, patchbay, TOKENS, UPSTREAM } from "./targets.js";

const MODERN = "2026-07-28";
const MODERN_META = `"_meta":${JSON.stringify({
  "io.modelcontextprotocol/protocolVersion": MODERN,
  "io.modelcontextprotocol/clientCapabilities": {},
})},`;

/** Its entries are `b` for small calls, and bulk-server.js as `stdio`, and over HTTP as `json` and `events`. */
export async function bulkGateway(args = []) {
  const program = here("bulk-server.js");
  const [json, events] = await Promise.all(["json", "events"].map((form) => httpServer([program, form])));
  const stdio = { command: process.execPath, args: [program] };
  const target = await patchbay({ b: UPSTREAM, stdio, json: { url: json.url }, events: { url: events.url } }, { args });
  return { ...target, stop: () => Promise.all([target, json, events].map((each) => each.stop())) };
}

const rpc = (tool, meta = "") => [
  `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${tool}",${meta}"arguments":`,
  "}}",
];

/** Each opens a line for calls of one tool, and gives what stands before and after the arguments. */
const CLIENTS = {
  legacy: async ({ url, headers }, tool) => [await httpLine(url, headers), ...rpc(tool)],
  async oldest({ url, anonymous }, tool) {
    return [await httpLine(url, await initialize(url, anonymous, "2024-11-05")), ...rpc(tool)];
  },
  async modern({ url, anonymous }, tool) {
    const headers = { ...anonymous, "mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": tool };
    return [await httpLine(url, headers), ...rpc(tool, MODERN_META)];
  },
  async search({ url, anonymous }, tool) {
    const searching = `${url}?mode=search`;
    const [before, after] = rpc("patchbay__call");
    const line = await httpLine(searching, await initialize(searching, anonymous));
    return [line, `${before}{"name":"${tool}","arguments":`, `}${after}`];
  },
  async rest({ origin, admin }, tool) {
    return [await httpLine(`${origin}/api/call`, admin), `{"name":"${tool}","arguments":`, "}"];
  },
  async bridge({ home }, tool) {
    const bridge = overStdio("bridge", [CLI, "connect"], { ...TOKENS, PATCHBAY_HOME: home });
    const line = await bridge.open();
    await new Promise((resolve) => line.send(JSON.stringify(INITIALIZE), false, resolve));
    return [{ ...line, close: bridge.stop }, ...rpc(tool)];
  },
};

/** Prepares one call, whose bytes are ready for the socket. `send` resolves to the size of its result. */
export async function bulkCall(target, client, tool, given = "{}") {
  const [line, before, after] = await CLIENTS[client](target, tool);
  const body = Buffer.from(before + given + after);
  const isLarge = tool.split("__")[1] in RESULTS;
  const isRight = ({ ok, head, size }) =>
    ok && head.includes('"content":[') && (isLarge ? size > 2 ** 18 : head.includes('"received"'));
  const send = async () => {
    const reply = await new Promise((resolve) => line.send(body, false, resolve));
    if (!isRight(reply)) throw new Error(`a wrong reply from ${tool}: ${reply.head}`);
    return reply.size;
  };
  return { send, close: line.close };
}
