import { expect, test } from "vitest";
import { declaredToOne, offeredAsItself, relayed } from "../../src/protocol/capabilities.ts";
import { Json } from "../../src/protocol/json/json.ts";
import { foreignTo } from "../../src/protocol/methods.ts";
import { key } from "../support/client.js";

const isForeign = foreignTo(["skills/get"]);

test.for(["tools/call", "logging/setLevel", "notifications/cancelled", "skills/get", "tasks/get"])(
  "no spelling of %s with one letter in another case, or one more character, is foreign",
  (method) => {
    const spellings = Array.from(method, (_, at) => [method.slice(0, at), method.slice(at)]).flatMap(([head, tail]) => [
      head + tail[0].toUpperCase() + tail.slice(1),
      ...[" ", "\0", "\u200B", "/", "."].map((extra) => head + extra + tail),
    ]);
    expect(spellings.filter(isForeign)).toEqual([]);
  },
);

test("a method of a name of its own is foreign", () => {
  const methods = ["acme/tools/call", "tools/stream", "taskset/get", "notifications/acme/list_changed"];
  expect(methods.filter(isForeign)).toEqual(methods);
});

const extensions = { [key("ui")]: {}, [key("oauth-client-credentials")]: {}, "com.acme/jobs": {} };
const capabilities = Json.of({ roots: {}, experimental: { acme: {} }, extensions });

test("the merged view declares only the extensions that it carries", () => {
  expect(relayed(capabilities).value).toEqual({
    roots: {},
    experimental: { acme: {} },
    extensions: { [key("ui")]: {} },
  });
});

test("one server is also told of unknown extensions, but of none that ends at the gateway", () => {
  expect(declaredToOne(capabilities).value).toEqual({ extensions: { "com.acme/jobs": {} } });
});

test("a server's lists are offered as ones that change, and a null capability not at all", () => {
  const own = Json.of({ tools: {}, resources: { subscribe: true }, prompts: null });
  expect(offeredAsItself(own, true).value).toEqual({
    tools: { listChanged: true },
    resources: { subscribe: true, listChanged: true },
  });
});
