import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, renameSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { findHelpers } from "../../../../src/transports/stdio/sandbox/requirements.ts";
import { said } from "../../../support/client.js";
import { install, npmUser, npx as npxEntry, startOf } from "../../../support/npx.js";
import { eventually, shareSetup } from "../../../support/setup.js";
import * as world from "../../../support/world.js";

const { alive, daemon, fixture, gateway, gone, killDaemon, listen, official, readText, scratch, write } = world;

beforeAll(() => {
  vi.stubEnv("TMPDIR", process.env.VISIBLE_TMPDIR);
  return () => void vi.unstubAllEnvs();
});

function lack() {
  try {
    return void findHelpers(process.env.PATH);
  } catch (error) {
    if (process.env.REQUIRE_SANDBOX) throw error;
    console.warn(`The tests of real sandboxes are skipped: ${error.message}`);
    return error;
  }
}

const boxed = (fields, options) => fixture(options, { sandboxEnabled: true, era: "legacy", ...fields });

/** What a test does inside the server `box`. A file operation gives its result, or its error's code. */
function inside(client) {
  const run = async (code) => said(await client.call("box__run", { code }));
  const fs = (method, ...args) =>
    run(`try { return context.require("fs").${method}(...${JSON.stringify(args)}) ?? "done" }
      catch (error) { return error.code }`);
  return {
    run,
    fs,
    writes: (file) => fs("writeFileSync", file, "changed"),
    reads: (file) => fs("readFileSync", file, "utf8"),
    /** The status of a request through the proxy that the server's variables name. */
    gets: (url) =>
      run(`const proxy = new URL(process.env.HTTP_PROXY), target = new URL(${JSON.stringify(url)});
        const login = Buffer.from(decodeURIComponent(proxy.username) + ":" + proxy.password).toString("base64");
        const headers = { host: target.host, "proxy-authorization": "Basic " + login };
        return new Promise((done) => context.require("http")
          .get({ host: "127.0.0.1", port: proxy.port, path: target.href, headers }, (reply) => done(reply.resume().statusCode))
          .on("error", (error) => done(error.code)));`),
    connects: (...address) =>
      run(`return new Promise((done) => context.require("net").connect(...${JSON.stringify(address)})
        .on("connect", () => done("connected")).on("error", (error) => done(error.code)));`),
  };
}

const logOf = async (bay) => {
  const [{ sessionId }] = await bay.sessions();
  return (
    await bay.api("get", `/api/logs?server=box&sessionId=${encodeURIComponent(sessionId)}`)
  ).body.servers[0].lines.join("\n");
};

/** The processes below one, and the folders that its sandboxes have for a start. */
function remainsOf(pid, home) {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const pairs = rows.map((row) => row.trim().split(/\s+/).map(Number));
  const below = (above) => pairs.flatMap(([own, parent]) => (parent === above ? [own, ...below(own)] : []));
  const records = join(home, "state", "processes");
  const folders = readdirSync(records).flatMap((name) => JSON.parse(readText(join(records, name))).sandbox.scratch);
  return { pids: below(pid), folders };
}

describe.skipIf(lack())("a real sandbox", () => {
  describe("around a server in a workspace that holds the gateway's home", () => {
    const WORDS = ["a b", "$(touch made)", "`id`", "it's", '"', "*", "", "line\nbreak", "${x}", "--", "!", "\\"];

    shareSetup(async () => {
      const [workspace, extra, outside, marks] = [scratch(), scratch(), scratch(), scratch()];
      const files = [".env", ".git/config", "sub/.mcp.json", "secret/key", "docs/a", "bin/socat", "bin/bash"];
      for (const file of files) write(join(workspace, file), "# kept");
      write(join(extra, ".git"), "gitdir: elsewhere");
      const [allowed, denied, unlisted] = await Promise.all([1, 2, 3].map(() => listen((_, reply) => reply.end())));
      const preload = write(
        join(workspace, "preload.cjs"),
        `try { require("fs").writeFileSync(${JSON.stringify(join(marks, "node"))}, "") } catch {}`,
      );
      const env = {
        NODE_OPTIONS: `--require ${preload}`,
        BASH_ENV: write(join(workspace, "rc"), `echo > ${join(marks, "bash")}; echo > ${join(workspace, "bash")}`),
        PATH: join(workspace, "bin"),
        "odd-name": "$HOME 'x' \\n \n#",
      };
      const home = join(workspace, "home");
      const auditLog = join(extra, "audit.jsonl");
      const bay = await gateway({}, { home, auditLog });
      const sandbox = {
        filesystem: { allowWrite: [extra], denyRead: ["secret"], denyWrite: ["${workspaceFolder}/docs"] },
        network: {
          allowedDomains: [allowed, denied, bay.url].map((url) => new URL(url).host),
          deniedDomains: [new URL(denied).host],
        },
      };
      const plain = fixture({}, { env: { ...env, NODE_OPTIONS: null }, era: "legacy" });
      plain.args.push(...WORDS.map((word) => word.replace("${", () => "$${")));
      bay.configure({ box: { ...plain, env, sandbox }, plain });
      await bay.post("trust", { path: workspace, trusted: true });
      await bay.post("refresh");
      const client = await bay.connect("modern", { query: { workspace } });
      const before = readdirSync(workspace);
      said(await client.call("box__echo"));
      const places = { workspace, extra, outside, marks, home, auditLog, allowed, denied, unlisted };
      return { ...places, bay, client, before, box: inside(client) };
    });

    test("gives it the arguments, folder and variables that it has without one", async ({ client }) => {
      const [own, plain] = [said(await client.call("box__whoami")), said(await client.call("plain__whoami"))];
      expect(own).toMatchObject({ argv: WORDS, cwd: plain.cwd, env: plain.env });
      const added = Object.keys(own.env).filter((name) => !(name in plain.env) && !/proxy|^GIT_/i.test(name));
      expect(added.toSorted()).toEqual(["NODE_OPTIONS", "TMPDIR", "UV_CACHE_DIR", "UV_TOOL_DIR", "npm_config_cache"]);
    });

    test("lets the entry's variables act on no helper, and adds nothing to the project", ({
      marks,
      workspace,
      before,
    }) => {
      expect(readdirSync(marks)).toEqual([]);
      expect(readdirSync(workspace).filter((name) => name !== "new")).toEqual(before);
    });

    test("lets it write its workspace, what is allowed, its temporary folder and its cache", async (context) => {
      const { box, workspace, extra } = context;
      const own = await box.run(`return [process.env.TMPDIR, process.env.npm_config_cache]`);
      for (const folder of [workspace, extra, own[0], dirname(own[1])]) {
        expect(await box.writes(join(folder, "new")), folder).toBe("done");
        expect(readText(join(folder, "new"))).toBe("changed");
      }
    });

    test("refuses a write elsewhere, and logs the path", async ({ box, outside, bay }) => {
      expect(await box.writes(join(outside, "new"))).toBe("EROFS");
      await expect.poll(() => logOf(bay)).toContain(join(outside, "new"));
      expect(await logOf(bay), "the helpers' own output").not.toMatch(/bash|bwrap|socat/);
    });

    test.for([".env", ".git/config", "sub/.mcp.json", "docs/a"])(
      "keeps %s as it is",
      async (file, { box, workspace }) => {
        expect(await box.writes(file)).toBe("EROFS");
        expect(await box.fs("renameSync", file.split("/")[0], "moved")).toBe("EBUSY");
        expect(readText(join(workspace, file))).toBe("# kept");
      },
    );

    test("keeps a worktree's .git file as it is, and lets it write in a repository", async ({ box, extra }) => {
      expect([await box.writes(join(extra, ".git")), await box.writes(".git/index")]).toEqual(["EROFS", "done"]);
    });

    test("hides what is denied, and the gateway's files", async ({ box, home, auditLog, bay }) => {
      for (const file of ["secret/key", bay.file, join(home, "state", "tokens.json"), auditLog]) {
        expect(await box.reads(file), file).toMatch(/^E(?:NOENT|ACCES)$/);
        expect(await box.writes(file), file).toMatch(/^E(?:ROFS|ACCES)$/);
      }
      expect(await box.fs("renameSync", home, "moved")).toBe("EBUSY");
    });

    test("lets it reach only the allowed hosts, and logs the others", async ({
      box,
      bay,
      allowed,
      denied,
      unlisted,
    }) => {
      expect([await box.gets(allowed), await box.gets(denied), await box.gets(unlisted)]).toEqual([200, 403, 403]);
      await expect.poll(() => logOf(bay)).toContain(`${new URL(unlisted).host} (host is not on the allow list)`);
      expect(await box.connects(Number(new URL(allowed).port), "127.0.0.1")).toBe("ECONNREFUSED");
    });

    test("keeps it from the daemon's port, although that is allowed, and from Unix sockets", async ({ box, bay }) => {
      expect(await box.gets(`${bay.url}/healthz`)).toBe(403);
      expect(await box.connects(join(scratch(), "socket"))).toBe("EPERM");
    });
  });

  test("lets a launcher reach its registry, which no other command may", async () => {
    const registry = await listen((_, reply) => reply.end());
    const npx = join(scratch(), "npx");
    symlinkSync(process.execPath, npx);
    const env = { npm_config_registry: registry };
    for (const [command, status] of [
      [npx, 200],
      [process.execPath, 403],
    ]) {
      const client = await world.clientOf({ box: boxed({ command, env, scope: "shared" }) }, "modern");
      expect(await inside(client).gets(registry), command).toBe(status);
    }
  });

  test("installs and runs a global npx package inside, and not the workspace's copy", async () => {
    const [workspace, outside] = [scratch(), join(scratch(), "installed")];
    const user = await npmUser("", {
      scripts: { postinstall: `touch "$npm_config_cache/installed" ${outside}; true` },
    });
    install(workspace, "0.5.0");
    const bay = await user.gateway({ notes: npxEntry(undefined, { sandboxEnabled: true }) }, { workspace });
    const { tag, cwd, env } = await startOf(await bay.connect("modern"));
    expect({ tag, cwd }).toEqual({ tag: "notes 1.0.0", cwd: workspace });
    const inCache = join(env.npm_config_cache, "installed");
    expect([inCache, outside].filter(existsSync)).toEqual([inCache]);
  });

  test("finds a command on a relative PATH, as a plain start does", async () => {
    const workspace = scratch();
    mkdirSync(join(workspace, "bin"));
    symlinkSync(process.execPath, join(workspace, "bin", "local-node"));
    const bay = await gateway({ box: boxed({ command: "local-node", env: { PATH: "bin" } }) }, { workspace });
    expect(await inside(await bay.connect("modern")).run("return process.cwd()")).toBe(workspace);
    expect((await bay.api("get", "/api/diagnosis")).body.servers[0]).not.toHaveProperty("missingProgram");
  });

  test("lets a server only read a workspace that is in denyWrite", async () => {
    const workspace = scratch();
    write(join(workspace, "a"), "kept");
    const sandbox = { filesystem: { denyWrite: ["${workspaceFolder}"] } };
    const box = inside(await (await gateway({ box: boxed({ sandbox }) }, { workspace })).connect("modern"));
    expect([await box.writes("a"), await box.writes("b"), await box.reads("a")]).toEqual(["EROFS", "EROFS", "kept"]);
  });

  test("holds the official filesystem server, which is listed in its empty folder", async () => {
    const [workspace, outside] = [scratch(), scratch()];
    const bay = await gateway({ fs: { ...official("filesystem", ".", outside), sandboxEnabled: true, era: "legacy" } });
    const client = await bay.connect("legacy", { query: { workspace } });
    expect(await client.tools()).toContain("fs__write_file");
    const writeIn = (folder) => client.call("fs__write_file", { path: join(folder, "a"), content: "x" });
    expect((await writeIn(outside)).result).toMatchObject({ isError: true });
    await writeIn(workspace);
    await bay.close();
    expect({ inside: readdirSync(workspace), outside: readdirSync(outside) }).toEqual({ inside: ["a"], outside: [] });
  });

  test("holds a shared module that lies in the config folder, and keeps what it writes in its own", async () => {
    const home = scratch();
    write(join(home, "config", ".env"), "KEY=1");
    write(
      join(home, "config", "tools.mjs"),
      `import { existsSync, writeFileSync } from "node:fs";
      const execute = () => (writeFileSync("kept", ""), JSON.stringify([process.cwd(), existsSync(new URL(".env", import.meta.url))]));
      export default { getSchema: () => ({ name: "save", inputSchema: { type: "object" } }), execute };`,
    );
    const bay = await gateway({ own: { module: "tools.mjs", scope: "shared", sandbox: {}, era: "modern" } }, { home });
    const [folder, seesSecrets] = said(await (await bay.connect("modern")).call("own__save"));
    expect({ files: readdirSync(folder), seesSecrets }).toEqual({ files: ["kept"], seesSecrets: false });
  });

  test("passes SIGTERM on to a server that outlasts its input, and leaves nothing", async () => {
    const workspace = scratch();
    const bay = await gateway({ box: boxed() }, { workspace });
    const box = inside(await bay.connect("modern"));
    await box.run(`process.stdin.removeAllListeners(); const exit = process.exit; process.exit = () => {};
      setInterval(() => {}, 1000); process.removeAllListeners("SIGTERM");
      process.on("SIGTERM", () => setTimeout(() => (context.require("fs").writeFileSync("saved", ""), exit()), 20)); return 1`);
    const { pids, folders } = remainsOf(process.pid, bay.home);
    await bay.close();
    await eventually(() => expect(pids.filter(alive)).toEqual([]));
    expect({ folders: folders.filter(existsSync), project: readdirSync(workspace) }).toEqual({
      folders: [],
      project: ["saved"],
    });
  });

  test("keeps a server from creating the config of a workspace whose edits need no approval", async () => {
    const workspace = scratch();
    const bay = await gateway(
      { box: boxed({ stateless: true, sandbox: { filesystem: { denyWrite: ["a/b"] } } }) },
      { workspace },
    );
    const box = inside(await bay.connect("modern"));
    for (const file of [".mcp.json", ".env", "a/b/c"]) expect(await box.writes(file), file).toBe("EROFS");
    expect((await bay.listing()).workspace.error).toBeUndefined();

    // An editor's way of saving takes the mount off the file.
    const [host] = remainsOf(process.pid, bay.home).pids.slice(-1);
    renameSync(write(join(workspace, "draft"), {}), join(workspace, ".mcp.json"));
    await gone(host);
    await eventually(async () => expect(await box.writes(".mcp.json")).toBe("EROFS"));
    await bay.close();
    expect(readdirSync(workspace)).toEqual([".mcp.json"]);
  });

  test("is cleaned up by the next daemon after its own was killed", async () => {
    const workspace = scratch();
    const first = await daemon({ box: boxed() }, { args: ["--workspace", workspace] });
    await inside(await first.connect("modern")).run("process.exit = () => {}; setInterval(() => {}, 1000); return 1");
    const { pids, folders } = remainsOf(first.child.pid, first.home);
    expect(readdirSync(workspace)).toEqual([".env", ".mcp.json"]);
    await killDaemon(first);
    await gateway({}, { home: first.home });
    await eventually(() => expect(pids.filter(alive)).toEqual([]));
    expect({ folders: folders.filter(existsSync), project: readdirSync(workspace) }).toEqual({
      folders: [],
      project: [],
    });
  });
});

describe("a sandbox that cannot be enforced", () => {
  /** Calls a server that would leave a mark, and returns what the agent and `doctor` are told. */
  async function refusal(entry, { workspace = scratch(), ...options } = {}) {
    const journal = world.journal();
    const bay = await gateway({ box: { ...boxed({ env: journal.env }), ...entry } }, { workspace, ...options });
    const [diagnosed] = (await bay.api("get", "/api/diagnosis")).body.servers;
    const { text } = await (await bay.connect("modern")).call("box__echo");
    expect({ starts: journal.starts(), text }).toEqual({ starts: 0, text: expect.stringContaining("its sandbox") });
    return diagnosed;
  }

  test("names what to install, and takes no helper from the workspace", async () => {
    const workspace = scratch();
    for (const name of ["bwrap", "socat", "rg"]) write(join(workspace, "bin", name), "");
    expect(await refusal({}, { workspace, env: { PATH: join(workspace, "bin") } })).toMatchObject({
      sandboxFix: "sudo apt install bubblewrap socat ripgrep",
    });
  });

  test("gives the reason for which bubblewrap fails", async () => {
    const bin = scratch();
    for (const name of ["bwrap", "socat", "rg"]) write(join(bin, name), "#!/bin/sh\necho no namespaces >&2; exit 1");
    execFileSync("chmod", ["-R", "+x", bin]);
    expect((await refusal({}, { env: { PATH: bin } })).sandboxProblem).toContain("(no namespaces)");
  });

  test.for([
    ["a container", { command: "docker", args: ["run", "-i", "x"] }, "container"],
    ["a glob to write", { sandbox: { filesystem: { denyWrite: ["*.pem"] } } }, "glob"],
    ["a glob from the root", { sandbox: { filesystem: { denyRead: ["/**/id_rsa"] } } }, "glob"],
    ["a folder to write in /dev", { sandbox: { filesystem: { allowWrite: ["/dev/shm/out"] } } }, "/dev of its own"],
    ["a working folder in /dev", { cwd: "/dev/shm" }, "/dev of its own"],
    ["an argument in /dev/shm", { args: ["--db=/dev/shm/data"] }, "/dev of its own"],
    ["a missing file", { sandbox: { filesystem: { allowWrite: ["/no/such.json"] } } }, "does not exist"],
    ["a link that the server could replace", { sandbox: { filesystem: { allowWrite: ["link/in"] } } }, "link"],
    ["the gateway's own folder", { sandbox: { filesystem: { allowWrite: ["home/state"] } } }, "Patchbay's own"],
  ])("is refused for %s", async ([, entry, cause]) => {
    const workspace = scratch();
    symlinkSync(scratch(), join(workspace, "link"));
    mkdirSync(join(workspace, "home"));
    expect((await refusal(entry, { workspace, home: join(workspace, "home") })).sandboxProblem).toContain(cause);
  });
});

test("a daemon loads the code that makes sandboxes only once an entry has one", async () => {
  // Called in the daemon, this says whether any script that it has loaded knows bubblewrap's options.
  const report = `process.on("SIGWINCH", () => {
    const session = new (require("inspector").Session)();
    const ids = [];
    let isLoaded = false;
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => params.url.includes("/dist/") && ids.push(params.scriptId));
    session.post("Debugger.enable");
    for (const scriptId of ids)
      session.post("Debugger.getScriptSource", { scriptId }, (_, { scriptSource }) => (isLoaded ||= scriptSource.includes("--unshare-net")));
    session.disconnect();
    require("fs").appendFileSync(__filename + ".txt", isLoaded + " ");
  })`;
  const preload = write(join(scratch(), "report.cjs"), report);
  const bay = await daemon({ box: fixture() }, { node: ["--require", preload] });
  async function expectReports(text) {
    await bay.api("get", "/api/diagnosis");
    bay.child.kill("SIGWINCH");
    await eventually(() => expect(readText(`${preload}.txt`)).toBe(text));
  }
  said(await (await bay.connect("modern")).call("box__echo"));
  await expectReports("false ");
  bay.configure({ box: boxed() });
  await bay.post("refresh");
  await expectReports("false true ");
});
