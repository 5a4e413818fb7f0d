// The files that the daemon keeps in its home.
import { cpSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import {
  daemon,
  fixture,
  gateway,
  inRepo,
  killDaemon,
  modeOf,
  namesOf,
  patchbay,
  readText,
  restartDaemon,
  scratch,
  workspace,
  write,
} from "../support/world.js";

describe("every stored file", () => {
  shareSetup(async () => {
    const { home, post } = await gateway({ s: fixture() });
    await post("trust", { path: workspace({}), trusted: true });
    await post("mount", { start: true });
    const files = ["state", "cache"]
      .flatMap((part) => readdirSync(join(home, part), { recursive: true }).map((name) => join(home, part, name)))
      .filter((path) => statSync(path).isFile());
    expect(files.length).toBeGreaterThanOrEqual(6);
    return { files };
  });

  test("is readable by its owner alone", ({ files }) => {
    for (const file of files) expect(modeOf(file), file).toBe("600");
  });

  test("has a format version", ({ files }) => {
    for (const file of files) expect(JSON.parse(readText(file)).version, file).toBe(1);
  });
});

test("PATCHBAY_TOKEN replaces the stored agent token and leaves the admin token", async () => {
  const first = await gateway({});
  await first.close();
  expect((await gateway(undefined, { home: first.home, env: { PATCHBAY_TOKEN: "given" } })).tokens).toEqual({
    agent: "given",
    admin: first.tokens.admin,
  });
});

describe("a home that a release stored in format 1", () => {
  shareSetup(async () => {
    const home = scratch();
    cpSync(inRepo("test/fixtures/state-1"), join(home, "state"), { recursive: true });
    const readOnly = { annotations: { readOnlyHint: true } };
    const g = fixture({}, { overrides: { echo: readOnly, whoami: readOnly } });
    return { bay: await gateway({ g }, { home, sessionKeep: "36500d", historyAge: "36500d" }) };
  });

  test("keeps its tokens", ({ bay }) => {
    expect(bay.tokens).toEqual({ agent: "stored-agent-token", admin: "stored-admin-token" });
  });

  test("keeps its trusted folders", async ({ bay }) => {
    expect((await bay.api("get", "/api/trust?path=/usr/bin")).body.coveredBy).toBe("/usr");
  });

  test("keeps a session's uploads", async ({ bay }) => {
    expect((await bay.listing("kept")).manual.servers).toMatchObject([{ name: "up", status: "disabled" }]);
  });

  test("keeps a legacy client's session id", async ({ bay }) => {
    const client = await bay.connect("modern");
    const headers = { "mcp-session-id": "stored-client-id", "mcp-protocol-version": "2025-06-18" };
    expect((await client.send({ jsonrpc: "2.0", id: 1, method: "ping" }, { headers, answers: false })).result).toEqual(
      {},
    );
  });

  test("keeps a restricted token, with its limits", async ({ bay }) => {
    expect((await bay.api("get", "/api/tokens/ci")).body).toEqual({
      name: "ci",
      workspace: "/usr/lib",
      tools: ["g__echo", "g__fail"],
      readonly: true,
      createdAt: "2027-01-04T19:56:30.455Z",
      expiresAt: "2126-12-11T19:56:30.455Z",
    });
    expect(await (await bay.connect("modern", { token: `pbr_${"0f".repeat(24)}` })).tools()).toEqual(["g__echo"]);
  });

  test("keeps a switch for everyone", async ({ bay }) => {
    const tools = await (await bay.connect("modern")).tools();
    expect(tools).toContain("g__echo");
    expect(tools).not.toContain("g__hold");
  });

  test("keeps a workspace's switch", async ({ bay }) => {
    expect((await bay.api("get", "/api/mounts?workspace=/usr/share")).body.global.servers).toMatchObject([
      { name: "g", status: "disabled", fix: "patchbay enable g --workspace /usr/share" },
    ]);
  });

  test("keeps its call history", async ({ bay }) => {
    const [, ...lines] = readText(inRepo("test/fixtures/state-1/history/8uv1v2j51c.jsonl")).trim().split("\n");
    expect(lines).toHaveLength(2);
    expect((await bay.api("get", "/api/calls")).body.calls).toEqual(lines.map((line) => JSON.parse(line)));
  });

  test("keeps when each tool was last called", async ({ bay }) => {
    await bay.post("mount", { start: true });
    const { since, tools } = (await bay.api("get", "/api/usage")).body;
    expect(since).toBe("2027-01-04T19:56:30.288Z");
    expect(tools).toContainEqual({ name: "g__echo", server: "g", lastCalled: "2027-01-04T19:56:30.572Z" });
  });
});

describe.for(
  ["tokens.json", "trust.json"].flatMap((name) => [
    { name, fault: "damaged", text: '{"version":1,"agent":"s3cret', words: "not valid JSON" },
    { name, fault: "newer", text: '{"version":2}', words: "format version is 2" },
  ]),
)("a $fault $name", ({ name, text, words }) => {
  shareSetup(async () => {
    const home = scratch();
    const file = write(join(home, "state", name), text);
    return { file, serve: await patchbay(home, ["serve", "--port", "0"]) };
  });

  test("stops the start with the reason", ({ serve }) => {
    expect(serve).toMatchObject({ code: 1, stderr: expect.stringContaining(words) });
  });

  test("is named in the error", ({ serve, file }) => {
    expect(serve.stderr).toContain(file);
  });

  test("is left as it is", ({ file }) => {
    expect(readText(file)).toBe(text);
  });
});

describe("a damaged session file", () => {
  shareSetup(async () => {
    const first = await gateway({});
    await first.post("mount", { sessionId: "hurt" });
    const file = join(first.home, "state/sessions", readdirSync(join(first.home, "state/sessions"))[0]);
    await first.post("mount", { sessionId: "fine" });
    await first.close();
    write(file, "{");
    const bay = await gateway(undefined, { home: first.home });
    return { bay, file, refused: await bay.post("mount", { sessionId: "hurt" }) };
  });

  test("makes its session fail with an error that names the file", ({ refused, file }) => {
    expect(refused).toMatchObject({ status: 507, body: { error: expect.stringContaining(file) } });
  });

  test("does not affect another session", async ({ bay }) => {
    expect(await bay.listing("fine")).toMatchObject({ sessionId: "fine" });
  });

  test("is not overwritten", ({ file }) => {
    expect(readText(file)).toBe("{");
  });
});

describe("a write that does not fit on the disk", () => {
  /** Starts a daemon that can write only small files, and uploads a small entry and then a large one. */
  async function overfill() {
    const bay = await daemon({ g: fixture() }, { wrap: ["sh", "-c", 'ulimit -f 2 && exec "$@"', "sh"] });
    await bay.post("mount", { sessionId: "s" });
    expect((await bay.upload("s", { small: fixture() })).status).toBe(200);
    return { bay, refused: await bay.upload("s", { large: fixture({}, { description: "x".repeat(5000) }) }) };
  }
  const uploaded = async (bay) => namesOf((await bay.listing("s")).manual.servers);

  describe("in the running daemon", () => {
    shareSetup(overfill);

    test("is refused", ({ refused }) => {
      expect(refused).toMatchObject({
        status: 507,
        body: { error: expect.stringMatching(/cannot write .* so nothing was changed/) },
      });
    });

    test("changes nothing", async ({ bay }) => {
      expect(await uploaded(bay)).toEqual(["small"]);
    });

    test("does not stop clients from being served", async ({ bay }) => {
      expect(await (await bay.connect("legacy")).tools()).toContain("g__echo");
    });
  });

  test("leaves the stored session as it was", async () => {
    const { bay } = await overfill();
    await killDaemon(bay);
    expect(await uploaded(await restartDaemon(bay))).toEqual(["small"]);
  });
});
