// The HTTP+SSE transport, whether the entry names it or it is detected.
import { expect, test } from "vitest";
import { scripted, STREAM } from "../../fixtures/scripted.js";
import { gateway, listen } from "../../support/world.js";

test.for(["sse", undefined])("an endpoint event cannot name another origin (type %s)", async (type) => {
  const other = scripted();
  const elsewhere = await listen(other.handler);
  const url = await listen(({ method }, response) =>
    method === "GET"
      ? response.writeHead(200, STREAM).write(`event: endpoint\ndata: ${elsewhere}/messages\n\n`)
      : response.writeHead(405).end(),
  );
  const bay = await gateway({ s: { url, type } });
  await expect.poll(async () => (await bay.server("s")).error).toContain("another origin");
  expect(other.seen("initialize")).toEqual([]);
});

test.for(["sse", undefined])("an HTTP+SSE server that answers 401 needs a login (type %s)", async (type) => {
  const url = await listen(({ method }, response) => response.writeHead(method === "GET" ? 401 : 405).end());
  const bay = await gateway({ s: { url, type } });
  await expect.poll(async () => (await bay.server("s")).status).toBe("needs_login");
});
