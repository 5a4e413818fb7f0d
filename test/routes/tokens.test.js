import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import supertest from "supertest";
import { describe, expect, test } from "vitest";
import { mint, revoke } from "../server/tokens/support.js";
import { shareSetup } from "../support/setup.js";
import { daemon, fixture, gateway, modeOf, readText, scratch } from "../support/world.js";

const statusWith = async (bay, token) => (await (await bay.connect("modern", { token })).request("tools/list")).status;

describe("/api/tokens", () => {
  shareSetup(async () => ({ bay: await gateway({}) }));

  test("shows a token once, and its limits until it is revoked", async ({ bay }) => {
    const limits = { name: "ci", workspace: scratch(), tools: ["a__*"], readonly: true };
    const { token, ...created } = (await bay.post("tokens", { ...limits, ttl: "30d" })).body;
    expect(created).toMatchObject(limits);
    expect(Date.parse(created.expiresAt) - Date.parse(created.createdAt)).toBe(30 * 86_400_000);
    expect((await bay.api("get", "/api/tokens/ci")).body).toEqual(created);
    expect((await bay.api("get", "/api/tokens")).body.tokens).toContainEqual(created);
    expect(await bay.post("tokens", { name: "ci" })).toMatchObject({ status: 409, body: { code: "already_exists" } });
    expect(await statusWith(bay, token)).toBe(200);
    await revoke(bay, "ci");
    expect(await revoke(bay, "ci")).toMatchObject({ status: 404, body: { fix: "patchbay token list" } });
    expect(await statusWith(bay, token)).toBe(401);
  });

  test.for([
    [{ name: undefined }, '"name" is required'],
    [{ name: "agent" }, "built-in"],
    [{ name: "Admin" }, "built-in"],
    [{ name: `pbr_${"0".repeat(48)}` }, "not the token"],
    [{ name: "../x" }, "letters, digits"],
    [{ name: "a\n" }, "letters, digits"],
    [{ name: "a".repeat(65) }, "1 to 64"],
    [{ readOnly: true }, '"readOnly" is not a known field'],
    [{ readonly: "yes" }, "boolean"],
    [{ tools: "a__*" }, "array"],
    [{ tools: [""] }, "empty"],
    [{ tools: ["(?!a)*"] }, "look-around"],
    ...["", "soon", 0, -1, "4000d", 1e300].map((ttl) => [{ ttl }, '"ttl" must be a duration']),
    [{ workspace: "" }, "empty"],
    [{ workspace: "app" }, "absolute"],
    [{ workspace: "/no/such/folder" }, "not a folder"],
  ])("refuses %j", async ([fields, message], { bay }) => {
    expect(await bay.post("tokens", { name: "bad", ...fields })).toMatchObject({
      status: 400,
      body: { error: expect.stringContaining(message) },
    });
    expect((await bay.api("get", "/api/tokens/bad")).status).toBe(404);
  });

  test.for(["readonly", "workspace=", "tools=", "ttl="])("does not take ?%s for no limit", async (query, { bay }) => {
    expect(await bay.post(`tokens?${query}`, { name: "bad" })).toMatchObject({
      status: 400,
      body: { error: expect.stringContaining("needs a value") },
    });
  });

  test("refuses a workspace that holds the admin token", async ({ bay }) => {
    expect((await bay.post("tokens", { name: "home", workspace: bay.home })).body.error).toContain("state folder");
  });

  test("and every other route that needs a token refuse a restricted one", async ({ bay }) => {
    const token = await mint(bay, "rest");
    const { paths } = (await bay.api("get", "/api/openapi.json")).body;
    const routes = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => [method, path]),
    );
    const open = [];
    for (const [method, path] of routes) {
      const { status } = await supertest(bay.url)
        [method](path.replace(/\{\w+\}/, "rest"))
        .auth(token, { type: "bearer" });
      if (status !== 403) open.push(path);
    }
    expect(open.sort((a, b) => a.localeCompare(b))).toEqual(["/healthz", "/oauth/callback", "/readyz"]);
  });
});

test("a token is stored hashed and private, and outlasts a restart unless its file is damaged", async () => {
  const first = await gateway({});
  const tokens = [await mint(first, "kept"), await mint(first, "damaged"), await mint(first, "revoked")];
  await revoke(first, "revoked");
  await first.close();
  const folder = join(first.home, "state", "tokens");
  const files = readdirSync(folder).map((name) => join(folder, name));
  expect(files.map(modeOf)).toEqual(["600", "600"]);
  for (const file of files) {
    const stored = JSON.parse(readText(file));
    expect(stored).toMatchObject({ version: 1, hash: expect.stringMatching(/^[\da-f]{64}$/) });
    for (const token of tokens) expect(readText(file)).not.toContain(token.slice(4));
    if (stored.name === "damaged") writeFileSync(file, JSON.stringify({ ...stored, laterLimit: true }));
  }
  const bay = await gateway({}, { home: first.home });
  expect(await Promise.all(tokens.map((token) => statusWith(bay, token)))).toEqual([200, 401, 401]);
});

test("no token reaches the log or the history, even if a server's error repeats it", async () => {
  const bay = await daemon({ s: fixture() }, { args: ["--log-level", "debug"] });
  const token = await mint(bay, "ci");
  const tokens = [token, bay.tokens.agent, bay.tokens.admin];
  await (await bay.connect("legacy", { token })).call("s__fail", { code: 1, message: `bad ${tokens.join(" ")}` });
  await revoke(bay, "ci");
  await expect.poll(bay.log).toContain("was revoked");
  for (const text of [bay.log(), (await bay.api("get", "/api/calls")).text]) {
    expect(text).toContain("bad *** *** ***");
    expect(tokens.filter((each) => text.includes(each))).toEqual([]);
  }
});
