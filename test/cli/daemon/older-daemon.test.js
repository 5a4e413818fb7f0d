// Commands that meet an older daemon, which lacks some routes and fields.
import { expect, test } from "vitest";
import { VERSION_HEADER } from "../../../src/protocol/daemon-headers.ts";
import { shareSetup } from "../../support/setup.js";
import { firstLine, patchbay, scratch, start } from "../../support/world.js";

/** Like every release, it refuses unknown fields, and names its version only on the routes that it has. */
const STAND_IN = `
let calls = 0;
const server = http.createServer(async (request, response) => {
  const answer = (status, body) => response.writeHead(status).end(JSON.stringify(body));
  if (!["/healthz", "/api/call"].includes(request.url)) return answer(404, { code: "not_found", error: "no route" });
  response.setHeader("${VERSION_HEADER}", "0.0.1");
  if (request.method === "GET") return answer(200, {});
  const { name, arguments: _, ...unknown } = await require("node:stream/consumers").json(request);
  if (Object.keys(unknown).length) return answer(400, { code: "invalid_request", error: "unknown field" });
  answer(200, { content: [{ type: "text", text: name + " " + ++calls }] });
}).listen(0, "127.0.0.1", () => console.log("http://127.0.0.1:" + server.address().port));`;

shareSetup(async () => {
  const env = { PATCHBAY_URL: await firstLine(start(["-e", STAND_IN]).stdout), PATCHBAY_ADMIN_TOKEN: "a" };
  return { run: (words) => patchbay(scratch(), words.split(" "), { env }) };
});

test("a call goes without the fields that the daemon does not know, and runs once", async ({ run }) => {
  expect(await run("call s__echo --global")).toMatchObject({ code: 0, stdout: "s__echo 1\n" });
});

test.for(["calls", "token create ci"])("`%s` says that the daemon is too old for it", async (words, { run }) => {
  expect(await run(words)).toMatchObject({ code: 1, stderr: expect.stringMatching(/daemon is 0\.0\.1; .*restart/) });
});
