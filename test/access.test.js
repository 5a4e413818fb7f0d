import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Mask, secretsIn } from "../dist/config/secrets/mask.js";
import { daemon, fixture, gateway, gone, journal, listen, scratch, served, workspace, write } from "./support/world.js";

const statusWith = async (bay, headers) =>
  (await (await bay.connect("modern")).request("tools/list", {}, { headers })).status;
const codes = ({ workspace: group }) =>
  Object.fromEntries([
    ...group.servers.map(({ name }) => [name, "mounted"]),
    ...group.skipped.map(({ name, code }) => [name, code]),
  ]);

test("/mcp takes either token, and only local hosts and origins", async () => {
  const bay = await gateway({}, { allowHost: ["box.example", "https://app.example"] });
  const cases = [
    [{}, 200],
    [{ authorization: undefined }, 401],
    [{ authorization: `Bearer ${bay.tokens.agent}x` }, 401],
    [{ authorization: `bearer ${bay.tokens.admin}` }, 200],
    ...["localhost:1", "[::1]:7420", "BOX.example:80"].map((host) => [{ host }, 200]),
    ...["evil.example", "localhost.evil.example", "evil.example@localhost"].map((host) => [{ host }, 403]),
    ...["http://localhost:3000", "https://app.example"].map((origin) => [{ origin }, 200]),
    ...["https://evil.example", "null", ""].map((origin) => [{ origin }, 403]),
  ];
  for (const [headers, status] of cases) expect([headers, await statusWith(bay, headers)]).toEqual([headers, status]);
});

test("--no-auth opens /mcp alone, and only on loopback", async () => {
  const bay = await gateway({}, { auth: false });
  expect(await statusWith(bay, { authorization: undefined })).toBe(200);
  expect((await fetch(`${bay.url}/api/mounts`)).status).toBe(401);
  await expect(gateway({}, { auth: false, host: "0.0.0.0" })).rejects.toThrow("loopback");
});

test("tokens are kept, or given; every stored file is private and has a format version", async () => {
  const first = await gateway({ s: fixture() });
  await first.post("trust", { path: workspace({}), trusted: true });
  await first.post("mount", { start: true });
  const files = ["state", "cache"]
    .flatMap((part) =>
      readdirSync(join(first.home, part), { recursive: true }).map((name) => join(first.home, part, name)),
    )
    .filter((path) => statSync(path).isFile());
  expect(files.length).toBeGreaterThanOrEqual(6);
  for (const file of files)
    expect([file, statSync(file).mode & 0o777, JSON.parse(readFileSync(file, "utf8")).version]).toEqual([
      file,
      0o600,
      1,
    ]);
  await first.close();
  expect((await gateway(undefined, { home: first.home, env: { PATCHBAY_TOKEN: "given" } })).tokens).toEqual({
    agent: "given",
    admin: first.tokens.admin,
  });
});

test("a server gets what launchers need and what it asks for, and never the gateway's tokens", async () => {
  const env = {
    PATH: process.env.PATH,
    HOME: "/home/x",
    https_proxy: "http://proxy.invalid",
    AWS_SECRET: "a",
    OTHER: "b",
    PATCHBAY_TOKEN: "agent-token",
    PATCHBAY_ADMIN_TOKEN: "admin-token",
    COPY: "Bearer admin-token",
  };
  const bay = await gateway(
    {
      plain: fixture({}, { env: { OWN: "1", HOME: null } }),
      some: fixture({}, { inheritEnv: ["OTHER", "PATCHBAY_TOKEN"] }),
      all: fixture({}, { inheritEnv: true }),
      named: fixture({ tag: "${PATCHBAY_ADMIN_TOKEN}" }),
      copied: fixture({ tag: "${COPY}" }),
    },
    { env },
  );
  const client = await bay.connect("modern");
  const namesIn = async (server) =>
    Object.keys((await client.ask(`${server}__whoami`)).env)
      .filter((name) => !name.startsWith("__CF"))
      .toSorted();
  expect(await namesIn("plain")).toEqual(["OWN", "PATH", "https_proxy"]);
  expect(await namesIn("some")).toEqual(["HOME", "OTHER", "PATH", "https_proxy"]);
  expect(await namesIn("all")).toEqual(["AWS_SECRET", "HOME", "OTHER", "PATH", "https_proxy"]);
  expect((await bay.listing()).global.skipped.map(({ name }) => name)).toEqual(["named", "copied"]);
});

test("with --keep-launchers a session's env does not move a server's path or home", async () => {
  const here = workspace({ w: fixture({ tag: "${OWN}" }) });
  const bay = await gateway({}, { trust: [here], keepLaunchers: true, env: { PATH: "/daemon" } });
  await bay.post("mount", { sessionId: "s", workspace: here, env: { PATH: "/host", HOME: "/host", OWN: "1" } });
  const { tag, env } = await (await bay.connect("modern", { query: { session: "s" } })).ask("w__whoami");
  expect([tag, env.PATH, env.HOME]).toEqual(["1", "/daemon", undefined]);
});

test("an unapproved entry is neither started nor contacted, and hides nothing; a changed one waits again", async () => {
  const { env, starts } = journal();
  let contacted = 0;
  const remote = { url: await listen((_, response) => response.writeHead(500).end(String(++contacted))) };
  const db = fixture({ tag: "workspace" }, { env, eager: true });
  const here = workspace({ db, remote });
  const bay = await gateway({ db: fixture({ tag: "global" }) });
  const client = await bay.connect("modern", { query: { workspace: here, session: "s" } });
  expect((await client.ask("db__whoami")).tag).toBe("global");
  expect([codes(await bay.listing("s")), starts(), contacted]).toEqual([
    { db: "untrusted", remote: "untrusted" },
    0,
    0,
  ]);

  const { digest } = (await bay.api("get", `/api/trust?path=${here}`)).body;
  write(join(here, ".mcp.json"), { db, other: fixture() });
  expect((await bay.post("trust", { path: here, trusted: true, digest })).status).toBe(400);
  await bay.post("trust", { path: here, trusted: true });
  expect((await client.ask("db__whoami")).tag).toBe("workspace");
  write(join(here, ".mcp.json"), {
    db: { ...db, description: "words" },
    other: fixture({}, { env: { NODE_OPTIONS: "-r x" } }),
    added: fixture(),
  });
  expect(codes(await bay.listing("s"))).toEqual({ db: "mounted", other: "untrusted", added: "untrusted" });
});

test("a workspace's env files cannot change what an approved entry runs, but a credential may change", async () => {
  const here = workspace({
    arg: fixture({ tag: "${TAG:-a}" }),
    file: fixture({}, { envFile: ".env" }),
    key: fixture({}, { env: { API_KEY: "${API_KEY}" } }),
  });
  write(join(here, ".env"), "API_KEY=1");
  const bay = await gateway({});
  await bay.post("trust", { path: here, trusted: true });
  await bay.post("mount", { workspace: here, sessionId: "s" });
  write(join(here, ".env"), "API_KEY=2");
  expect(codes(await bay.listing("s"))).toEqual({ arg: "mounted", file: "mounted", key: "mounted" });
  write(join(here, ".env"), "API_KEY=2\nTAG=b");
  expect(codes(await bay.listing("s"))).toEqual({ arg: "untrusted", file: "untrusted", key: "mounted" });
});

test("trust in a folder covers its subfolders by real path, and no neighbour or link that leads out", async () => {
  const root = scratch();
  const servers = { w: fixture({}, { disabled: true }) };
  for (const folder of ["code/sub", "code-other", "outside"]) write(join(root, folder, ".mcp.json"), servers);
  symlinkSync(join(root, "outside"), join(root, "code/out"));
  symlinkSync(join(root, "code/sub"), join(root, "in"));
  mkdirSync(join(root, "code/linked"));
  symlinkSync(join(root, "outside/.mcp.json"), join(root, "code/linked/.mcp.json"));
  const bay = await gateway({});
  await bay.post("trust", { path: join(root, "code"), trusted: true, always: true });
  const expected = {
    "code/sub": "mounted",
    in: "mounted",
    "code-other": "untrusted",
    "code/out": "untrusted",
    "code/linked": "untrusted",
  };
  for (const [folder, code] of Object.entries(expected))
    expect([folder, codes((await bay.post("mount", { workspace: join(root, folder) })).body).w]).toEqual([
      folder,
      code,
    ]);
});

test("taking trust back is not delayed by a mark, and cancels the calls concerned", async () => {
  const here = workspace({ w: fixture() });
  const bay = await gateway({});
  await bay.post("trust", { path: here, trusted: true });
  const client = await bay.connect("legacy", { query: { workspace: here, session: "s" } });
  const { pid } = await client.ask("w__whoami");
  await bay.api("put", "/api/sessions/s/running", { running: true });
  const held = client.call("w__hold");
  await client.ask("w__holding", { count: 1 });
  expect((await bay.post("trust", { path: here, trusted: false })).status).toBe(200);
  expect((await held).error.message).toContain("trust");
  await gone(pid);
  expect(await client.tools()).toEqual(["patchbay__status"]);
});

test("secrets show nowhere but in tool results", async () => {
  const SECRET = "s3cret-from-the-env";
  const echoing = await listen((request, response) =>
    response.writeHead(500).end(`${request.url} ${request.headers.authorization}`),
  );
  const servers = {
    crashes: fixture({ quirk: "crash-at-start" }, { env: { SECRET: "${SECRET}" } }),
    tells: fixture({ quirk: "tell-secret" }, { env: { SECRET } }),
    remote: { url: `${echoing}/?key=s3cret-in-the-url`, headers: { Authorization: "Bearer s3cret-in-a-header" } },
    missing: { command: "${SECRET}" },
  };
  const here = workspace({
    ...servers,
    flagged: { command: "x", args: ["--api-key", "s3cret", "postgres://me:s3cret@db/x"] },
  });
  const bay = await daemon(servers, { env: { SECRET }, args: ["--log-level", "trace"] });
  const client = await bay.connect("legacy");
  await client.tools();
  await client.ask("tells__run", {
    code: "for (const part of [process.env.SECRET.slice(0, 5), process.env.SECRET.slice(5), '\\n']) await new Promise((go) => process.stderr.write(part, go))",
  });
  await expect
    .poll(async () => (await bay.api("get", "/api/logs?server=tells")).body.servers[0].lines)
    .toEqual(["***"]);
  const cache = join(bay.home, "cache/catalogs");
  const shown = [
    (await client.call("patchbay__status")).text,
    (await client.call("tells__fail", { code: 1, message: SECRET, data: [SECRET] })).text,
    ...(await Promise.all(
      ["mounts", "logs", `trust?path=${here}`].map(async (path) => (await bay.api("get", `/api/${path}`)).text),
    )),
    bay.log(),
  ];
  for (const text of shown) expect([text.includes("***"), /s3cret.{0,20}/.exec(text)?.[0]]).toEqual([true, undefined]);
  expect(readdirSync(cache).map((name) => readFileSync(join(cache, name), "utf8").includes("s3cret"))).toEqual([false]);
  for (const token of Object.values(bay.tokens)) expect(bay.log()).not.toContain(token);
  expect((await client.ask("tells__whoami")).env.SECRET).toBe(SECRET);
});

test.for([
  [["--token", "abc"], "--token ***"],
  [["--password=abc", "--port=80"], "--password=*** --port=80"],
  [["--header", "X-Thing: abc"], "--header X-Thing: ***"],
  [["https://h.example/mcp?k=abc&x=def"], "https://h.example/mcp?k=***&x=***"],
  [["https://h.example/s/Zm9vYmFyYmF6cXV4MTIzNDU2Nzg5/mcp"], "https://h.example/s/***/mcp"],
  [["Server=db;Password=abc;"], "Server=db;Password=***;"],
  [["ghp_0123456789abcdef"], "***"],
  [["-y", "@scope/server-keycloak", "/home/me"], "-y @scope/server-keycloak /home/me"],
])("%j is shown as %s", ([words, shown]) => expect(new Mask(secretsIn(words)).config(words.join(" "))).toBe(shown));

test("a remote server gets its own headers, and none of the client's", async () => {
  const bay = await gateway({ s: await served({ via: "http" }, { headers: { "X-Key": "own" } }) });
  const { headers } = await (await bay.connect("legacy", { headers: { cookie: "a=b" } })).ask("s__echo");
  expect([headers["x-key"], headers.authorization, headers.cookie]).toEqual(["own", undefined, undefined]);
});
