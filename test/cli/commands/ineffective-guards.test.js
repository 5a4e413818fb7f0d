// What the commands say of a guard or a secret that would not have the effect that its user expects.
import { existsSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findDaemon } from "../../../src/state/lock.ts";
import { absentDenials } from "../../../src/transports/stdio/sandbox/files.ts";
import { readEntry } from "../../support/config.js";
import { shareSetup } from "../../support/setup.js";
import * as world from "../../support/world.js";

const { fixture, gateway, globalFile, listen, patchbay, readText, scratch, workspace, write } = world;

describe("a project whose entries hide guarded global ones", () => {
  shareSetup(async () => {
    const { home } = await gateway({
      s: fixture({}, { confirm: "destructive", sandboxEnabled: true, scope: "shared" }),
      other: fixture({}, { prefix: "p", pin: true }),
      same: fixture({}, { pin: true }),
      keyed: fixture({}, { env: { KEY: "${LATE}" } }),
    });
    const cwd = workspace({ s: fixture(), p: fixture(), same: fixture({}, { pin: true }) });
    const { stdout: prompt } = await patchbay(home, ["trust", "--yes"], { cwd });
    write(join(home, "config/settings.json"), JSON.stringify({ secrets: { LATE: ["echo", "value"] } }));
    const { findings } = JSON.parse((await patchbay(home, ["doctor", "--json"], { cwd })).stdout);
    return { prompt, findings };
  });
  const LOST = [expect.stringMatching(/"s".*: sandbox, confirm$/), expect.stringMatching(/"other".*: pin$/)];

  test("trust names the guards that are lost", ({ prompt }) => {
    expect(prompt.match(/^ {2}! .*/gm)).toEqual(LOST);
  });

  test("doctor names them too", ({ findings }) => {
    const problems = findings.filter(({ code }) => code === "lost_guards").map(({ problem }) => problem);
    expect(problems).toEqual(expect.arrayContaining(LOST));
  });

  test("doctor advises a restart for a secret that was added meanwhile", ({ findings }) => {
    expect(findings.find(({ server }) => server === "keyed")).toMatchObject({ fix: "patchbay restart" });
  });
});

test("a denied path counts as absent if it, or the folder of its glob, is missing", () => {
  const cwd = workspace({});
  const rules = { denyRead: [".mcp.json", ".shh", "*.pem", "kyes/*.pem"], denyWrite: ["./**"] };
  expect(absentDenials({ cwd }, rules)).toEqual([join(cwd, ".shh"), join(cwd, "kyes/*.pem")]);
});

test("an empty variable in the workspace's .env is a value, like one of the session", () => {
  const entry = { command: "x", env: { KEY: "${KEY}" } };
  const files = { "config/.env": "KEY=later" };
  const inFile = readEntry(entry, { as: "workspace", files: { ...files, "work/.env": "KEY=\nOTHER=1\n" } });
  const inSession = readEntry(entry, { as: "workspace", files, sessionEnv: { KEY: "" } });
  expect([inFile.launch.env.KEY, inSession.launch.env.KEY]).toEqual(["", ""]);
});

describe("add --sandbox of a preset", () => {
  test("gives memory a folder of its own, and names the file that it leaves behind", async () => {
    const home = scratch();
    const earlier = write(join(home, ".mcp-memory.jsonl"), "{}");
    expect((await patchbay(home, ["add", "memory", "--sandbox"])).stdout).toContain(`cp ${earlier} `);
    expect(JSON.parse(readText(globalFile(home))).mcpServers.memory).toMatchObject({
      env: { MEMORY_FILE_PATH: "${userHome}/.mcp-memory/memory.jsonl" },
      sandbox: { filesystem: { allowWrite: ["${userHome}/.mcp-memory"] } },
    });
  });

  test("says what to allow for fetch", async () => {
    expect((await patchbay(scratch(), ["add", "fetch", "--sandbox"])).stdout).toContain("allowedDomains");
  });
});

describe("a daemon that is older than the command", () => {
  shareSetup(async () => {
    const { home } = await gateway({});
    const { url } = findDaemon(join(home, "state"));
    const older = await listen((asked, reply) => {
      if (asked.url === "/api/daemon") return reply.end('{"version": "0.0.9", "port": 1}');
      const options = { method: asked.method, headers: { ...asked.headers, host: new URL(url).host } };
      const pass = (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode, answer.headers).on("close", () => answer.destroy()));
      return asked.pipe(
        request(url + asked.url, options, (answer) => {
          pass(answer);
          reply.flushHeaders();
        }).on("error", () => reply.destroy()),
      );
    });
    const cwd = scratch();
    const env = { PATCHBAY_URL: older };
    return { cwd, run: (...args) => patchbay(home, args, { cwd, env }) };
  });

  test("makes add --sandbox refuse", async ({ run, cwd }) => {
    expect(await run("add", "box", "-w", "--sandbox", "--", "x")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("the running daemon is 0.0.9"),
    });
    expect(existsSync(join(cwd, ".mcp.json"))).toBe(false);
  });

  test("is an error for doctor", async ({ run }) => {
    const { ok, findings } = JSON.parse((await run("doctor", "--json")).stdout);
    expect({ ok, first: findings[0] }).toMatchObject({ ok: false, first: { code: "older_daemon" } });
  });
});

test("a bridge tells its client why an older daemon refuses --server", async () => {
  const url = await listen((_asked, reply) =>
    reply
      .writeHead(400, { "patchbay-version": "0.2.0" })
      .end(JSON.stringify({ code: "invalid_request", error: '"server" is not a known field' })),
  );
  const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: {} })}\n`;
  const env = { PATCHBAY_URL: url, PATCHBAY_ADMIN_TOKEN: "unchecked" };
  const { stdout } = await patchbay(scratch(), ["connect", "--no-workspace", "--server", "a"], { env, input });
  expect(JSON.parse(stdout).error.message).toMatch(/not a known field: .* the running daemon is 0\.2\.0; upgrade/);
});
