// Bad input is refused before the guard is asked: session `a` is marked as running throughout.
import { expect, test } from "vitest";
import { twoSessions, UPLOAD } from "../support/rest.js";
import { shareSetup } from "../support/setup.js";

shareSetup(async () => {
  const { bay, add } = await twoSessions();
  await bay.mark("a", true);
  return { bay, add };
});

async function expectRefusal(bay, request, status, code, words) {
  expect(await request).toMatchObject({ status, body: { code, error: expect.stringContaining(words) } });
  expect((await bay.listing("a")).manual.servers, "the uploads after the refusal").toEqual([]);
}

test.for([
  ["content that is not JSON", { content: "{" }, 400, "invalid_config", "up.json:1:2"],
  ["content without servers", { content: "{}" }, 400, "invalid_config", "no servers"],
  ["content just over 256 KiB", { content: UPLOAD.padEnd(256 * 1024 + 1) }, 413, "too_large", "256 KiB"],
  ["content of 3 MB", { content: " ".repeat(3_000_000) }, 413, "too_large", "256 KiB"],
  ["content of 256 KiB only at the guard", { content: UPLOAD.padEnd(256 * 1024) }, 409, "agent_running", "a"],
  ["a request without content", { content: undefined }, 400, "invalid_request", '"content" is required'],
  ["a wait that is not a number", { wait: "long" }, 400, "invalid_request", '"wait"'],
])("add refuses %s", async ([, fields, ...refusal], { bay, add }) => {
  await expectRefusal(bay, add("a", fields), ...refusal);
});

test("a body that is too large keeps its connection, so a client that is still sending reads the refusal", async ({
  add,
}) => {
  const { status, headers } = await add("a", { content: " ".repeat(3_000_000) }).set("connection", "keep-alive");
  expect(status).toBe(413);
  expect(headers.connection).not.toBe("close");
});

test.for([
  ["refresh", { sessionID: "a" }, 400, "invalid_request", '"sessionID" is not a known field'],
  ["unload", { sessionId: "a", group: "global" }, 400, "invalid_request", "global"],
  ["unload", { sessionId: "a", group: "all" }, 400, "invalid_request", "workspace, manual"],
  ["restart", { server: "none" }, 404, "unknown_server", "none"],
])("%s refuses %j", async ([path, body, ...refusal], { bay }) => {
  await expectRefusal(bay, bay.post(path, body), ...refusal);
});

test("a body that is not JSON is refused", async ({ bay }) => {
  await expectRefusal(bay, bay.api("post", "/api/refresh").type("json").send("{"), 400, "parse_error", "end of input");
});

test("a form body is refused", async ({ bay }) => {
  const request = bay.api("post", "/api/refresh").type("form").send("a=1");
  await expectRefusal(bay, request, 415, "unsupported_media_type", "application/json");
});

test("an unknown path is refused", async ({ bay }) => {
  await expectRefusal(bay, bay.api("get", "/api/nothing"), 404, "not_found", "/api/nothing");
});

test("a path with a bad escape is refused", async ({ bay }) => {
  await expectRefusal(bay, bay.api("delete", "/api/sessions/%zz"), 400, "invalid_request", "%zz");
});

test("a running mark that is not a boolean is refused", async ({ bay }) => {
  await expectRefusal(bay, bay.mark("a", "yes"), 400, "invalid_request", '"running"');
});

test.for([
  ["post", "/api/add", { sessionId: "x", name: "up.json", content: UPLOAD }],
  ["put", "/api/sessions/x/running", { running: true }],
  ["delete", "/api/sessions/x"],
  ["post", "/api/refresh", { sessionId: "x" }],
  ["post", "/api/unload", { sessionId: "x", group: "manual" }],
  ["post", "/api/call", { sessionId: "x", name: "t" }],
  ...["mounts", "tools", "logs"].map((name) => ["get", `/api/${name}?sessionId=x`]),
])("%s %s refuses an unknown session", async ([method, path, body], { bay }) => {
  await expectRefusal(bay, bay.api(method, path, body), 404, "unknown_session", '"x"');
});
