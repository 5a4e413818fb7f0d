// Listing, calling and reading through REST.
import { expect, test } from "vitest";
import { twoSessions } from "../support/rest.js";
import { shareSetup } from "../support/setup.js";

shareSetup(async () => {
  const { bay } = await twoSessions();
  const get = async (path) => (await bay.api("get", `/api/${path}`)).body;
  return { bay, get };
});

test("a session's tools are listed with their server", async ({ get }) => {
  expect((await get("tools?sessionId=a&server=w")).tools[0]).toEqual({
    name: "w__echo",
    inputSchema: { type: "object" },
    server: "w",
  });
});

test("prompts are listed", async ({ get }) => {
  expect((await get("prompts")).prompts.map(({ name }) => name)).toEqual(["g__greet"]);
});

test("resources are listed with their templates", async ({ get }) => {
  expect(await get("resources")).toMatchObject({
    resources: [{ uri: "note://one" }],
    resourceTemplates: [{ server: "g" }],
  });
});

test("a call keeps the bytes of its arguments", async ({ bay }) => {
  const echoed = await bay
    .api("post", "/api/call")
    .type("json")
    .send('{"name":"w__echo","sessionId":"a","arguments":{"n":9007199254740993}}');
  expect(echoed.body.content[0].text).toContain("9007199254740993");
});

test("a call keeps the bytes of its result", async ({ bay }) => {
  expect((await bay.post("call", { name: "g__raw", arguments: { result: '{"content":[],"n":1.50}' } })).text).toBe(
    '{"content":[],"n":1.50}',
  );
});

test("a resource is read", async ({ bay }) => {
  expect((await bay.post("read", { uri: "note://one" })).body.contents[0].uri).toBe("note://one");
});

test("a workspace's tool is unknown without its session", async ({ bay }) => {
  expect(await bay.post("call", { name: "w__echo" })).toMatchObject({ status: 404, body: { code: "unknown_tool" } });
});

test("a URI that no server has is an unknown resource", async ({ bay }) => {
  expect(await bay.post("read", { uri: "x://y" })).toMatchObject({ status: 404, body: { code: "unknown_resource" } });
});

test("a server's error is returned as upstream_error", async ({ bay }) => {
  expect((await bay.post("call", { name: "g__fail", arguments: { code: 5, message: "no" } })).body).toEqual({
    error: "no",
    code: "upstream_error",
    upstream: { code: 5, message: "no" },
  });
});
