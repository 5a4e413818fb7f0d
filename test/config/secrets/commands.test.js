// Secrets that commands in settings.json supply.
import { existsSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { entrySecrets } from "../../../src/config/resolve/entry-secrets.ts";
import { loadSettings } from "../../../src/config/settings-file.ts";
import { formsOfFetched, Mask } from "../../../src/config/secrets/mask.ts";
import { Secret } from "../../../src/config/secrets/secrets.ts";
import { protectedServer } from "../../fixtures/issuer.js";
import { approve, trustReport, verdicts } from "../../support/approvals.js";
import { core, entry, START_MS } from "../../support/core/core.js";
import { CLIENT_SECRET, logIn, statusOf } from "../../support/login.js";
import { eventually, shareSetup } from "../../support/setup.js";
import { alive, daemon, fixture, FIXTURE, gateway, gone, inRepo, journal, patchbay } from "../../support/world.js";
import { readText, scratch, served, tool, workspace, write } from "../../support/world.js";

const VALUE = "v4lue-fr0m-the-vault";
const needing = (options, fields) => fixture(options, { env: { SECRET: "${KEY}" }, ...fields });

/** A command that prints what `set` was last given, and counts its runs. */
function vault(value = VALUE) {
  const file = write(join(scratch(), "value"), `${value}\n`);
  return {
    command: ["sh", "-c", 'echo >> "$0.runs"; cat "$0"', file],
    set: (next) => write(file, next),
    runs: () => (existsSync(`${file}.runs`) ? readText(`${file}.runs`).length : 0),
  };
}

const secretOf = async (client, server = "s") => (await client.ask(`${server}__whoami`)).env.SECRET;

const storedTexts = (home) =>
  readdirSync(home, { recursive: true })
    .map((name) => join(home, name))
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .map(readText);

describe("a secret in settings.json", () => {
  shareSetup(async () => {
    const [home, key] = [scratch(), vault()];
    const secrets = { KEY: key.command, UNUSED: ["sh", "-c", "touch unused"] };
    write(join(home, "config/settings.json"), JSON.stringify({ secrets }));
    write(join(home, "config/.env"), "KEY=from-the-global-env");
    const servers = {
      s: needing({ tag: "${KEY}" }),
      quotes: needing({ extra: { tools: [tool("quote", "uses ${KEY}")] } }),
      crashes: needing({ quirk: "crash-at-start" }),
    };
    const bay = await daemon(servers, { home, args: ["--log-level", "trace"] });
    const client = await bay.connect("legacy", { query: { session: "me" } });
    await client.tools();
    return { bay, client, key };
  });

  test("reaches variables and arguments, before the global .env, from one run of its command", async (given) => {
    expect(await given.client.ask("s__whoami")).toMatchObject({ tag: VALUE, env: { SECRET: VALUE } });
    expect(given.key.runs()).toBe(1);
  });

  test("is not fetched while no server needs it", ({ bay }) => {
    expect(readdirSync(join(bay.home, "config"))).not.toContain("unused");
  });

  test("gives way to a session's environment", async ({ bay }) => {
    await bay.post("mount", { sessionId: "own", env: { KEY: "the-agents-own" } });
    expect(await secretOf(await bay.connect("modern", { query: { session: "own" } }))).toBe("the-agents-own");
  });

  test("is masked in errors, logs and listings, and is in no stored file", async ({ bay, client }) => {
    expect(await client.tools()).toContain("quotes__quote");
    const failure = await client.call("s__fail", { code: 1, message: `bad ${VALUE}` });
    expect(failure.error.message).toBe("bad ***");
    expect((await bay.server("crashes", "me")).error).toContain("cannot reach ***");
    const shown = await Promise.all(
      ["mounts", "logs", "diagnosis"].map((to) => bay.api("get", `/api/${to}?sessionId=me`)),
    );
    const texts = [...shown.map(({ text }) => text), bay.log(), ...storedTexts(bay.home)];
    expect(texts.filter((text) => text.includes(VALUE))).toEqual([]);
  });

  test("counts as set for check, and is named to whoever is asked to trust an entry that uses it", async ({ bay }) => {
    const here = workspace({ own: { command: "x", env: { A: "${UNUSED}" } } });
    const checked = await patchbay(bay.home, ["check", "--strict", join(here, ".mcp.json")]);
    expect(checked.stdout).toContain("1 valid server, 0 problems");
    expect((await bay.api("get", `/api/trust?path=${here}`)).text).toContain("your secret in settings.json");
  });
});

test("a list from the cached catalog runs no command, and a call does", async () => {
  const [key, starts] = [vault(), journal()];
  const servers = { s: fixture({}, { env: { SECRET: "${KEY}", ...starts.env } }) };
  const first = await gateway(servers, { secrets: { KEY: key.command } });
  await (await first.connect("modern")).tools();
  await first.close();
  const client = await (
    await gateway(undefined, { home: first.home, secrets: { KEY: key.command } })
  ).connect("modern");
  expect(await client.tools()).toContain("s__whoami");
  expect({ runs: key.runs(), starts: starts.starts() }).toEqual({ runs: 1, starts: 1 });
  expect(await secretOf(client)).toBe(VALUE);
});

test("restart fetches the value anew, and the old one stays masked for the servers that have it", async () => {
  const key = vault();
  const bay = await gateway({ s: needing(), other: needing() }, { secrets: { KEY: key.command } });
  const client = await bay.connect("modern", { query: { session: "me" } });
  await Promise.all([secretOf(client), secretOf(client, "other")]);
  key.set("a-r0tated-value\r\n");
  await bay.post("restart", { server: "s", sessionId: "me" });
  expect([await secretOf(client), await secretOf(client, "other")]).toEqual(["a-r0tated-value", VALUE]);
  expect((await client.call("other__fail", { code: 1, message: VALUE })).error.message).toBe("***");
});

test("the words of a command and the value stay text", async () => {
  const value = "$(touch x); `y` ${HOME} $& \"q\" 'é'\nline two";
  const bay = await gateway({ s: needing() }, { secrets: { KEY: ["printf", "%s\n\n", value] } });
  expect(await secretOf(await bay.connect("modern"))).toBe(value);
});

test("a secret may be a remote server's whole URL, or part of a header", async () => {
  const { url } = await served({ via: "http" });
  const secrets = { URL: ["echo", url], KEY: ["echo", VALUE] };
  const bay = await gateway({ s: { url: "${URL}", headers: { Authorization: "Bearer ${KEY}" } } }, { secrets });
  const { headers } = await (await bay.connect("legacy")).ask("s__echo");
  expect(headers.authorization).toBe(`Bearer ${VALUE}`);
});

test("a login works, and ends, where the URL and the client's secret come from commands", async () => {
  const client = { client_id: "app", client_secret: CLIENT_SECRET, grant_types: ["client_credentials"] };
  const server = await protectedServer({ clients: [{ ...client, redirect_uris: [], response_types: [] }] });
  const machine = { clientId: "app", clientSecret: "${KEY}", grantType: "client_credentials" };
  const secrets = { URL: ["echo", server.url], KEY: vault(`\uFEFF${CLIENT_SECRET} `).command };
  const bay = await gateway({ s: { url: "${URL}" }, machine: { url: server.url, oauth: machine } }, { secrets });
  await logIn(bay);
  const agent = await bay.connect("modern");
  expect(await agent.tools()).toEqual(expect.arrayContaining(["s__read", "machine__read"]));
  expect(storedTexts(bay.home).filter((text) => text.includes(CLIENT_SECRET))).toEqual([]);
  await bay.post("logout", { server: "s" });
  expect(await statusOf(bay)).toBe("needs_login");
});

test("no command asks the user to set a variable that a secret supplies", async () => {
  const home = scratch();
  write(join(home, "config/settings.json"), JSON.stringify({ secrets: { KEY: ["echo", VALUE] } }));
  const env = { A: "${KEY}", B: "${OTHER}" };
  write(join(home, ".claude.json"), JSON.stringify({ mcpServers: { theirs: { command: "x", env } } }));
  const added = await patchbay(home, ["add", "s", "--json", "-e", "KEY", "-e", "OTHER", "--", "x"]);
  expect(JSON.parse(added.stdout).needs).toEqual(["OTHER"]);
  const imported = await patchbay(home, ["import", "claude-code", "--dry-run"]);
  expect(imported.stdout).toContain("unless OTHER is set");
});

describe("a workspace's entry needs a new approval", () => {
  const [servers, secrets] = [{ s: { command: "x", env: { API_KEY: "${KEY}" } } }, { KEY: ["echo", VALUE] }];

  test("once its .env no longer stands before a secret", async () => {
    const [bay, path] = [await gateway({}, { secrets }), workspace(servers)];
    write(join(path, ".env"), "KEY=the-projects-own");
    await approve(bay, path);
    write(join(path, ".env"), "KEY=another-of-its-own");
    expect((await trustReport(bay, path)).entries).toMatchObject([{ approved: true }]);
    write(join(path, ".env"), "");
    expect((await trustReport(bay, path)).entries).toMatchObject([{ approved: false }]);
  });

  test("once its variable has become a secret", async () => {
    const [first, path] = [await gateway({}), workspace(servers)];
    await approve(first, path);
    await first.close();
    const bay = await gateway({}, { home: first.home, secrets });
    expect(await verdicts(bay, path)).toEqual({ s: "untrusted" });
    expect(JSON.stringify(await trustReport(bay, path))).toContain("your secret in settings.json");
    await approve(bay, path);
    expect(await verdicts(bay, path)).toEqual({ s: "approved" });
  });
});

describe("an entry is skipped", () => {
  const command = ["echo", VALUE];
  const { placeholder } = new Secret("KEY", command);
  const CASES = {
    program: [{ command: "${KEY}/bin/x" }, "the secret KEY can be used only"],
    scopes: [{ url: "http://127.0.0.1:1/", oauth: { scopes: ["${KEY}"] } }, "the secret KEY can be used only"],
    mistyped: [{ url: "htp://127.0.0.1:1/?key=${KEY}" }, '"url" must start with http'],
    quoted: [{ command: 'x $""{KEY}' }, "quotes inside the reference to KEY"],
    spelled: [{ command: "x", args: [placeholder, "${KEY}"] }, "stands for the secret KEY"],
    joined: [{ url: "http://127.0.0.1:1/${HEAD}${TAIL}", headers: { A: "${KEY}" } }, "stands for the secret KEY"],
    loaded: [{ command: "x", args: ["${KEY}"], envFile: "own.env" }, "stands for the secret KEY"],
    unquoted: [{ command: "cmd", args: ["/c", `x s""${placeholder.slice(1)} \${KEY}`] }, "stands for the secret KEY"],
  };
  shareSetup(async () => {
    const home = scratch();
    write(join(home, "config/.env"), `HEAD=${placeholder.slice(0, 9)}\nTAIL=${placeholder.slice(9)}`);
    write(join(home, "config/own.env"), `A=${placeholder}`);
    const servers = Object.fromEntries(Object.entries(CASES).map(([name, [fields]]) => [name, fields]));
    return (await (await gateway(servers, { home, secrets: { KEY: command } })).listing()).global;
  });

  test.for(Object.keys(CASES))("for a secret in the wrong place: %s", (name, { skipped }) => {
    expect(skipped.find((each) => each.name === name)?.reason).toContain(CASES[name][1]);
  });
});

test.for([
  ['p"ss', 'p\\"ss'],
  ["p@ss", "p%40ss"],
  [" pass ", "pass"],
  ["Tenant-Key1", "tenant-key1"],
  ["k3y/with spa=ce'", "k3y/with%20spa=ce'"],
  ["k3y/with spa=ce'", "k3y/with%20spa=ce%27"],
])("the value %j is masked as %j too", ([value, spelled]) => {
  expect(new Mask([], [{ forms: formsOfFetched(value) }]).text(`<${spelled}>`)).toBe("<***>");
});

test("neither a pin nor the record of a container holds the value", async () => {
  const docker = join(scratch(), "docker");
  symlinkSync(inRepo("test/fixtures/docker.sh"), docker);
  const args = ["--context", "${KEY}", "run", "-i", "--rm", "--name", "n", "image", process.execPath, FIXTURE];
  const servers = {
    pinned: needing({ extra: { tools: [tool("quote", "uses ${KEY}")] } }, { pin: true }),
    boxed: { command: docker, args, env: { DOCKER_CONFIG: scratch() } },
  };
  const bay = await gateway(servers, { secrets: { KEY: vault().command } });
  await bay.post("approve", { server: "pinned" }).expect(200);
  const client = await bay.connect("modern");
  expect(await client.tools()).toContain("pinned__quote");
  await client.ask("boxed__whoami");
  expect(storedTexts(bay.home).filter((text) => text.includes(VALUE))).toEqual([]);
});

test("a start that was stopped runs no further command", async () => {
  const [stop, asked] = [new AbortController(), []];
  const secret = (name) =>
    new Secret(name, [], async () => {
      asked.push(name);
      stop.abort(new Error("stopped"));
      return VALUE;
    });
  await expect(entrySecrets([secret("A"), secret("B")]).fill({}, Infinity, stop.signal)).rejects.toThrow("stopped");
  expect(asked).toEqual(["A"]);
});

test("restart does not wait for a command that still runs, and starts a server whose secret had failed", async () => {
  const file = join(scratch(), "step");
  const script = `case $(cat "$0") in hang) echo fail > "$0"; exec sleep 3600;; fail) exit 3;; esac; echo ${VALUE}`;
  write(file, "hang");
  const secrets = { KEY: ["sh", "-c", script, file] };
  const bay = await gateway({ s: needing({}, { scope: "shared" }) }, { secrets });
  await expect.poll(() => readText(file)).toBe("fail\n");
  await bay.post("restart", { server: "s" });
  await expect.poll(async () => (await bay.server("s")).error).toContain("exited with code 3");
  write(file, "work");
  await bay.post("restart", { server: "s" });
  expect(await secretOf(await bay.connect("modern"))).toBe(VALUE);
});

test("two scopes make no reference together, which an approval would not see", async () => {
  const s = { url: "http://127.0.0.1:1/", oauth: { scopes: ["${OWN:-", "}"] } };
  const bay = await gateway({ s }, { env: { OWN: VALUE } });
  expect((await bay.api("get", "/api/diagnosis")).body.servers).toMatchObject([{ name: "s", variables: [] }]);
});

test("a pin that quotes a value still holds once that value comes from a command", async () => {
  const servers = { s: needing({ extra: { tools: [tool("quote", "uses ${KEY}")] } }, { pin: true }) };
  const first = await gateway(servers, { env: { KEY: VALUE } });
  await first.post("approve", { server: "s" }).expect(200);
  await first.close();
  const bay = await gateway(servers, { home: first.home, secrets: { KEY: vault().command } });
  expect(await (await bay.connect("modern")).tools()).toContain("s__quote");
});

test("no timer repeats a command that failed", async () => {
  const { upstream, clock, logged } = await core(
    { s: entry({ scope: "shared" }, { A: "${KEY}" }) },
    { secrets: { KEY: ["false"] } },
  );
  await clock.advance(START_MS);
  await expect.poll(() => upstream("s").lists.fault?.message).toContain("cannot get the secret KEY");
  await clock.advance(3_600_000);
  expect(logged.filter(({ to }) => to === "fetching")).toHaveLength(1);
});

describe("a secret that cannot be had", () => {
  const CASES = {
    fails: [["sh", "-c", "echo 0utput; echo 0utput >&2; exit 7"], 'its command "sh" exited with code 7'],
    missing: [["no-such-program", "0utput"], 'its command "no-such-program" was not found'],
    killed: [["sh", "-c", "echo 0utput; kill $$"], 'its command "sh" was ended by SIGTERM'],
    silent: [["echo"], 'its command "echo" printed nothing'],
    endless: [["yes", "0utput"], 'its command "yes" printed more than 64 KiB'],
    binary: [["printf", "0utput\\0"], 'its command "printf" printed a NUL character'],
    latin1: [["printf", "0utput\\351"], 'its command "printf" printed bytes that are not UTF-8'],
    blank: [["echo", " "], 'its command "echo" printed nothing'],
    token: [["echo", "the-agent-token"], "printed one of the gateway's own tokens"],
    unpassed: [["printenv", "PATCHBAY_TOKEN"], "exited with code 1"],
  };
  shareSetup(async () => {
    const names = Object.keys(CASES);
    const servers = Object.fromEntries(names.map((name) => [name, fixture({}, { env: { SECRET: `\${${name}}` } })]));
    const secrets = Object.fromEntries(names.map((name) => [name, CASES[name][0]]));
    const more = {
      header: { url: "http://127.0.0.1:1/", headers: { Key: "${LINES}" } },
      url: { url: "${LINES}" },
      folder: fixture({}, { cwd: "${LINES}" }),
      program: { command: "x", env: { PATH: "${fails}" } },
      query: { url: "http://127.0.0.1:1/?key=${LINES}" },
      healthy: fixture(),
    };
    const bay = await gateway(
      { ...servers, ...more },
      {
        secrets: { ...secrets, LINES: ["printf", "0utput\\nmore"] },
        env: { PATH: process.env.PATH, PATCHBAY_TOKEN: "the-agent-token" },
      },
    );
    return { bay, tools: await (await bay.connect("modern")).tools() };
  });

  test.for(Object.keys(CASES))("fails its server by the secret's name alone: %s", async (name, { bay }) => {
    const { status, error } = await bay.server(name);
    expect(status).toBe("failed");
    expect(error).toContain(`cannot get the secret ${name}: `);
    expect(error).toContain(CASES[name][1]);
    expect(error).not.toContain("0utput");
  });

  test.for(["header", "url", "query"])("says that its value is no %s, without the value", async (name, { bay }) => {
    const { error } = await bay.server(name);
    expect(error).toContain("with the value of the secret LINES: ");
    expect(error).not.toContain("0utput");
  });

  test("is not reported as a missing program", async ({ bay }) => {
    const { servers } = (await bay.api("get", "/api/diagnosis")).body;
    expect(servers.find(({ name }) => name === "program")).not.toHaveProperty("missingProgram");
  });

  test("is refused in a path", async ({ bay }) => {
    const { skipped } = (await bay.listing()).global;
    expect(skipped).toMatchObject([
      { name: "folder", reason: expect.stringContaining("the secret LINES can be used only") },
    ]);
  });

  test("costs no other server", ({ tools }) => {
    expect(tools).toContain("healthy__echo");
  });
});

/** A command that never finishes, and has a child whose pid `child` resolves to. */
function stuck() {
  const file = join(scratch(), "pid");
  const child = () => eventually(() => Number(/^\d+(?=\n)/.exec(readText(file))[0]));
  return { command: ["sh", "-c", 'trap "" TERM; sleep 3600 & echo $! > "$0"; wait', file], child };
}

test("a command that passes its time limit is ended with its children", async () => {
  const { command, child } = stuck();
  const bay = await gateway({ s: needing() }, { secrets: { KEY: command }, secretTimeout: "500ms" });
  await expect
    .poll(async () => (await bay.server("s")).error)
    .toMatch(/secret KEY: .* within 500 ms \(--secret-timeout\)/);
  expect(alive(await child())).toBe(false);
});

test("a command that waits holds up neither other starts nor a shutdown", async () => {
  const { command, child } = stuck();
  const servers = { s: needing(), short: needing({}, { startTimeout: "100ms" }), other: fixture() };
  const bay = await gateway(servers, { secrets: { KEY: command }, maxProcesses: 1, listTimeout: "100ms" });
  await expect.poll(async () => (await bay.server("other")).tools.length).toBeGreaterThan(0);
  await expect.poll(async () => (await bay.server("short")).error).toMatch(/secret KEY: .*"startTimeout"/);
  const pid = await child();
  await bay.close();
  await gone(pid);
});

test("a command may leave an agent behind that keeps its stdout open", async () => {
  const file = join(scratch(), "pid");
  const command = ["sh", "-c", `sleep 3600 & echo $! > "$0"; echo ${VALUE}`, file];
  const bay = await gateway({ s: needing() }, { secrets: { KEY: command } });
  const value = await secretOf(await bay.connect("modern"));
  process.kill(Number(readText(file)));
  expect(value).toBe(VALUE);
});

test.for([
  [{ KEY: "pass show notion" }, /1:19: "secrets.KEY" must be of type array/],
  [{ KEY: [] }, /the secret "KEY" needs a program/],
  [{ "MY KEY": ["x"] }, /"MY KEY" cannot be a secret's name/],
  [{ PATCHBAY_TOKEN: ["x"] }, /cannot be a secret's name/],
  [{ workspaceFolder: ["x"] }, /cannot be a secret's name/],
])("the secrets %j are refused with their place", ([secrets, message]) => {
  const home = scratch();
  write(join(home, "config/settings.json"), JSON.stringify({ secrets }));
  expect(() => loadSettings({ home }, {})).toThrow(message);
});

test("a secret that is set twice is refused", () => {
  const home = scratch();
  write(join(home, "config/settings.json"), '{"secrets": {"KEY": ["a"], "KEY": ["b"]}}');
  expect(() => loadSettings({ home }, {})).toThrow(/1:28: the secret "KEY" is set twice/);
});
