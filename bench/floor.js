// fastify answering the benchmark's requests by itself: what HTTP alone costs.
import Fastify from "fastify";
import { imageResult, recordsResult, tools } from "./payloads.js";

const ready = (value) => Buffer.from(JSON.stringify(value));
const RESULTS = {
  list: ready({ tools: tools(500) }),
  records: ready(recordsResult(2 ** 18)),
  image: ready(imageResult(2 ** 22)),
};

const app = Fastify();
app.post("/mcp", ({ body: { id, method, params } }, reply) => {
  const large = RESULTS[method === "tools/list" ? "list" : params?.name];
  if (!large)
    return void reply.send({
      jsonrpc: "2.0",
      id,
      result: { content: [{ type: "text", text: params?.arguments?.message }] },
    });
  const head = `{"jsonrpc":"2.0","id":${id},"result":`;
  const { raw } = reply.hijack();
  raw.writeHead(200, { "content-type": "application/json", "content-length": head.length + large.length + 1 }).cork();
  raw.write(head);
  raw.write(large);
  raw.end("}");
});
await app.listen({ host: "127.0.0.1", port: Number(process.argv[2]) });
