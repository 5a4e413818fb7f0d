// OAuth, against a real authorization server in front of an SDK server.
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { authorize, protectedServer } from "./fixtures/issuer.js";
import { resultOf, STREAM } from "./fixtures/scripted.js";
import { CLI, daemon, fixture, gateway, listen, patchbay, scratch, start, workspace, write } from "./support/world.js";
import { freePort } from "./support/port.js";

const SECRET = "a-secret-of-the-client";

async function begin(bay, more) {
  const { body } = await bay.post("login", { server: "s", ...more });
  if (!body.url) throw new Error(body.error);
  return body.url;
}

async function logIn(bay, more) {
  const page = await fetch(await authorize(await begin(bay, more)));
  expect(await page.text()).toContain("logged in to s");
}

async function loggedIn(options, oauth) {
  const server = await protectedServer(options);
  const bay = await gateway({ s: { url: server.url, oauth } });
  await logIn(bay);
  return { server, bay, client: await bay.connect("modern") };
}

const statusOf = async (bay, session) => (await bay.server("s", session)).status;
const folderOf = (bay) => join(bay.home, "state", "logins");
const fileOf = (bay) => join(folderOf(bay), readdirSync(folderOf(bay))[0]);
const refreshes = ({ grants }) => grants.filter((grant) => grant.endsWith("refresh_token"));

/** Holds the next request for a token back. Resolves, once it has come, to what lets it through. */
const holdTokenRequest = (server) =>
  new Promise((held) => {
    server.gate = ({ url }) =>
      url === "/token" && new Promise((release) => held(() => release((server.gate = undefined))));
  });

test("a login serves every agent, and outlasts expiry, rotation and a restart until it is revoked", async () => {
  const server = await protectedServer();
  const first = await daemon({ s: { url: server.url } }, { args: ["--log-level", "debug"] });
  const agent = await first.connect("legacy");
  await agent.listen();
  expect(await agent.tools()).toEqual(["patchbay__status"]);
  expect(await statusOf(first)).toBe("needs_login");
  expect((await agent.call("patchbay__status")).text).toContain("patchbay login s");
  expect(server.refused).toBe(1);

  const url = await begin(first);
  expect(Object.fromEntries(new URL(url).searchParams)).toMatchObject({
    code_challenge_method: "S256",
    resource: server.url,
    scope: "read offline_access",
  });
  await fetch(await authorize(url));
  await agent.toolsOnceChanged((tools) => tools.includes("s__read"));
  expect(statSync(fileOf(first)).mode & 0o777).toBe(0o600);

  await agent.ask("s__read");
  await server.expire();
  await Promise.all(Array.from({ length: 50 }, () => agent.ask("s__read")));
  expect(refreshes(server)).toEqual(["refresh_token"]);
  expect(server.runs).toBe(51);

  first.child.kill("SIGKILL");
  await first.child.exited;
  await server.expire();
  const second = await daemon(undefined, { home: first.home });
  const later = await second.connect("modern");
  expect(await later.ask("s__read")).toBe("read");
  expect(refreshes(server)).toEqual(["refresh_token", "refresh_token"]);

  await server.revoke();
  for (const reply of await Promise.all(Array.from({ length: 10 }, () => later.call("s__read")))) {
    expect(reply.error.message).toContain("patchbay login s");
    expect(reply.status).not.toBe(401);
    expect(reply.headers["www-authenticate"]).toBeUndefined();
  }
  expect(await statusOf(second)).toBe("needs_login");
  await second.post("refresh");
  expect(refreshes(server).slice(2)).toEqual(["refused refresh_token"]);

  await logIn(second);
  expect(await later.ask("s__read")).toBe("read");
  for (const token of server.issued) expect(first.log() + second.log()).not.toContain(token);
});

test("a token whose time is up is renewed before the server has to refuse it", async () => {
  const { server, bay } = await loggedIn();
  await bay.close();
  const stored = JSON.parse(readFileSync(fileOf(bay), "utf8"));
  expect(stored.tokens.renewAt).toBeGreaterThan(Date.now());
  write(fileOf(bay), JSON.stringify({ ...stored, tokens: { ...stored.tokens, renewAt: 1 } }));
  await server.expire();
  const { refused } = server;
  expect(await (await (await gateway(undefined, { home: bay.home })).connect("legacy")).ask("s__read")).toBe("read");
  expect([refreshes(server), server.refused]).toEqual([["refresh_token"], refused]);
});

test("a token that really runs out is replaced without a failed call", async () => {
  const { server, client } = await loggedIn({ life: 3 });
  while (!refreshes(server).length) expect(await client.ask("s__read")).toBe("read");
  expect(await client.ask("s__read")).toBe("read");
});

test("workspaces share a login, whatever they call the server, and a logout ends it for all", async () => {
  const server = await protectedServer();
  const [one, two] = [workspace({ s: { url: server.url } }), workspace({ other: { url: server.url } })];
  const bay = await gateway({}, { trust: [one, two] });
  const client = await bay.connect("modern", { query: { workspace: two, session: "two" } });
  expect(await client.tools()).toEqual(["patchbay__status"]);
  await logIn(bay, { workspace: one });
  expect(await client.ask("other__read")).toBe("read");

  expect((await bay.post("logout", { server: "other" })).body).toEqual({ server: "other", revoked: true });
  expect(readdirSync(folderOf(bay))).toEqual([]);
  expect(await server.live()).toBe(0);
  expect((await bay.server("other", "two")).status).toBe("needs_login");
  expect((await client.call("other__read")).error.message).toContain("patchbay login other");
});

test("a call that needs more scope fails alone, and the next login adds that scope", async () => {
  const { bay, client } = await loggedIn();
  expect((await client.call("s__write")).error.message).toMatch(/more scope.*write.*patchbay login s/);
  expect(await client.ask("s__read")).toBe("read");
  await logIn(bay);
  expect(await client.ask("s__write")).toBe("read write");
});

test("an issuer's outage costs a call, and not the login", async () => {
  const { server, bay, client } = await loggedIn();
  await client.ask("s__read");
  await server.expire();
  server.gate = (_, response) => response.writeHead(503).end(`down ${server.issued.join()}`);
  const { message } = (await client.call("s__read")).error;
  expect(message).toBe("s: renewing its login failed: the answer (HTTP 503) is not what OAuth prescribes");
  expect(await statusOf(bay)).toBe("ready");
  server.gate = undefined;
  expect(await client.ask("s__read")).toBe("read");
});

test("a server that refuses every token causes one refresh", async () => {
  const { server, bay, client } = await loggedIn();
  await client.ask("s__read");
  server.rejectAll = true;
  for (let round = 0; round < 3; round++) {
    expect((await client.call("s__read")).error.message).toContain("refused a new token");
    await bay.post("refresh");
  }
  expect(await statusOf(bay)).toBe("needs_login");
  expect(refreshes(server)).toHaveLength(1);
});

test("a refresh that is under way at a shutdown is kept", async () => {
  const { server, bay, client } = await loggedIn();
  await client.ask("s__read");
  await server.expire();
  const held = holdTokenRequest(server);
  const call = client.begin("s__read");
  const release = await held;
  await call.cancel();
  await bay.post("disconnect", { server: "s", force: true });
  const closed = bay.close();
  release();
  await closed;
  expect(readFileSync(fileOf(bay), "utf8")).toContain(server.issued.at(-1));
  expect(refreshes(server)).toEqual(["refresh_token"]);
  expect(server.runs).toBe(1);
});

test("a rotated token that the disk refuses is used, and stored later", async () => {
  const { server, bay, client } = await loggedIn();
  const file = fileOf(bay);
  rmSync(folderOf(bay), { recursive: true });
  write(folderOf(bay), "in the way");
  for (let round = 0; round < 2; round++) {
    await server.expire();
    expect(await client.ask("s__read")).toBe("read");
  }
  rmSync(folderOf(bay));
  await bay.close();
  expect(readFileSync(file, "utf8")).toContain(server.issued.at(-1));
});

test("a damaged login is named, and left as it is", async () => {
  const { bay } = await loggedIn();
  await bay.close();
  const file = write(fileOf(bay), '{"version":1,"tokens":{"access":"half-a-tok');
  const next = await gateway(undefined, { home: bay.home });
  const { message } = (await (await next.connect("modern")).call("s__read")).error;
  expect(message).toContain(file);
  expect(message).not.toContain("half-a-tok");
  for (const path of ["login", "logout"])
    expect((await next.post(path, { server: "s" })).body.code).toBe("storage_failed");
  expect(readFileSync(file, "utf8")).toContain("half-a-tok");
});

test("a token that the server quotes in an error is hidden", async () => {
  const { client } = await loggedIn();
  for (const tool of ["s__quote", "s__fail"])
    expect((await client.call(tool)).error.message).toContain("cannot serve ***");
});

test("an answer counts once, with its own state and issuer, and a failed one leaves the login", async () => {
  const { server, bay, client } = await loggedIn();
  const answer = async (edit = () => {}) => {
    const url = new URL(await authorize(await begin(bay)));
    edit(url.searchParams);
    return url;
  };
  const says = async (url, words) => {
    const page = await fetch(url);
    expect(page.headers.get("content-type")).toMatch(/^text\/plain/);
    expect([page.ok, await page.text()]).toEqual([false, expect.stringContaining(words)]);
  };
  await says(await answer((query) => query.set("state", "007")), "no login with this");
  await says(await answer((query) => query.set("iss", `${server.issuer}/`)), "as its issuer");
  await says(await answer((query) => query.delete("iss")), "as its issuer");
  const superseded = await answer();
  const good = await answer();
  await says(superseded, "another login was begun");
  expect(server.grants).toEqual(["authorization_code"]);
  expect((await bay.post("login", { server: "s", redirect: ` ${good.href}\r\n` })).body.status).toBe("done");
  await says(good, "had its answer");
  server.deny = { error: "access_denied", error_description: "<b>no</b>" };
  await says(await answer(), "access_denied: <b>no</b>");
  expect(await client.ask("s__read")).toBe("read");
});

test("a given client logs in at its own port, and its secret is neither stored nor sent to a new issuer", async () => {
  const port = await freePort();
  const given = { client_id: "given", client_secret: SECRET };
  const redirect_uris = [`http://localhost:${port}/callback`];
  const clients = [{ ...given, redirect_uris, grant_types: ["authorization_code", "refresh_token"] }];
  const oauth = { ...given, callback_port: port, scopes: ["read", "write"] };
  const { server, bay, client } = await loggedIn({ clients }, oauth);
  await begin(bay);
  await logIn(bay);
  await server.expire();
  expect(await client.ask("s__write")).toBe("read write");
  expect(readFileSync(fileOf(bay), "utf8")).not.toContain(SECRET);
  await expect(fetch(`http://127.0.0.1:${port}/callback`)).rejects.toThrow("fetch failed");

  const other = await protectedServer({ clients });
  server.issuer = other.issuer;
  await server.expire();
  await client.ask("s__read");
  await expect(begin(bay)).rejects.toThrow(/the issuer was .* patchbay logout s/);
  expect(other.grants).toEqual([]);
});

const MACHINE = {
  client_id: "machine",
  client_secret: SECRET,
  grant_types: ["client_credentials"],
  redirect_uris: [],
  response_types: [],
};
const machineEntry = ({ url }, clientSecret) => ({
  s: { url, oauth: { clientId: "machine", clientSecret, grantType: "client_credentials" } },
});

test("client credentials need no user, and get more scope when it is wanted", async () => {
  const server = await protectedServer({ clients: [MACHINE] });
  const bay = await gateway(machineEntry(server, "a-wrong-secret"));
  await expect.poll(() => statusOf(bay)).toBe("needs_login");
  expect((await bay.server("s")).error).toMatch(/invalid_client.*check the entry's "oauth"/);
  bay.configure(machineEntry(server, SECRET));
  await bay.post("refresh");
  const client = await bay.connect("legacy");
  expect(await client.ask("s__read")).toBe("read");
  await server.expire();
  await Promise.all(Array.from({ length: 10 }, () => client.ask("s__read")));
  expect(await client.ask("s__write")).toBe("read write");
  expect(server.grants).toEqual(["refused client_credentials", ...Array(3).fill("client_credentials")]);
  expect((await bay.post("login", { server: "s" })).body).toEqual({ server: "s", status: "done" });
});

test("a scope that a machine may not have costs it only the call that wanted it", async () => {
  const server = await protectedServer({ clients: [{ ...MACHINE, scope: "read" }] });
  const bay = await gateway(machineEntry(server, SECRET));
  const client = await bay.connect("modern");
  expect((await client.call("s__write")).error.message).toContain("invalid_scope");
  expect(await statusOf(bay)).toBe("ready");
  await server.expire();
  expect(await client.ask("s__read")).toBe("read");
});

test.for([
  ["no PKCE", { code_challenge_methods_supported: undefined }, "PKCE"],
  ["a page that is a file", { authorization_endpoint: "file:///login" }, "a login needs https"],
  ["no registration", { registration_endpoint: undefined }, "oauth.clientId"],
  ["another's name", { issuer: "http://localhost/other" }, "Issuer mismatch"],
])("an issuer with %s gets no login", async ([, change, words]) => {
  const server = await protectedServer();
  const metadata = await (await fetch(`${server.issuer}/.well-known/openid-configuration`)).json();
  server.gate = (_, response) => response.end(JSON.stringify({ ...metadata, ...change }));
  await expect(begin(await gateway({ s: { url: server.url } }))).rejects.toThrow(words);
});

test("the entry's headers stay away from the issuer, and a refresh token follows no redirect", async () => {
  const server = await protectedServer();
  const seen = [];
  const elsewhere = await listen((request, response) => response.end(String(seen.push(request.url))));
  server.gate = ({ headers }) => void (headers["x-key"] && seen.push("x-key"));
  const bay = await gateway({ s: { url: server.url, headers: { "X-Key": "for-the-server" } } });
  await logIn(bay);
  await server.expire();
  server.gate = (_, response) => response.writeHead(307, { location: `${elsewhere}/token` }).end();
  expect((await (await bay.connect("modern")).call("s__read")).error.message).toContain("not followed");
  expect(seen).toEqual([]);
});

test("an entry that cannot log in says why", async () => {
  const { url } = await protectedServer();
  const bay = await gateway({
    keyed: { url, headers: { Authorization: "Bearer wrong" } },
    never: { url, oauth: false },
    local: fixture(),
    half: { url, oauth: { clientSecret: SECRET } },
    odd: { url, oauth: { callbackPort: "x" } },
  });
  await expect
    .poll(() => bay.server("keyed"))
    .toMatchObject({ status: "failed", error: expect.stringMatching(/HTTP 401.*"headers"/) });
  const why = async (server) => (await bay.post("login", { server })).body.error;
  expect(await why("keyed")).toContain("Authorization header");
  expect(await why("never")).toContain('"oauth": false');
  expect(await why("local")).toContain("no remote server");
  expect((await bay.listing()).global.skipped.map(({ reason }) => reason)).toEqual([
    expect.stringContaining('no "clientId"'),
    expect.stringContaining('"oauth.callbackPort" must be of type integer'),
  ]);
});

/** Starts `patchbay login s`. `url` resolves to the address that it prints. */
function loginCommand(bay, env) {
  const child = start([CLI, "login", "s"], { cwd: bay.home, env: { PATCHBAY_HOME: bay.home, ...env } });
  let output = "";
  const url = new Promise((found) => {
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (chunk) => /http\S+\n/.test((output += chunk)) && found(/http\S+/.exec(output)[0]));
  });
  return { child, url, ended: once(child, "close").then(([code]) => ({ code, output })) };
}

test("the command takes a pasted redirect, and logs out", async () => {
  const bay = await gateway({ s: { url: (await protectedServer()).url } });
  const { child, url, ended } = loginCommand(bay);
  child.stdin.write(`something else\n${await authorize(await url)}\n`);
  expect(await ended).toEqual({ code: 0, output: expect.stringMatching(/Paste all of it[^]*Logged in to s/) });
  expect(await statusOf(bay)).toBe("ready");
  expect((await patchbay(bay.home, ["logout", "s"], { cwd: bay.home })).stdout).toContain("Logged out of s");
  expect(await statusOf(bay)).toBe("needs_login");
});

test.runIf(process.platform === "linux")("the command opens the browser, and reports a refusal", async () => {
  const server = await protectedServer();
  server.deny = { error: "access_denied" };
  const bay = await gateway({ s: { url: server.url } });
  const opened = join(scratch(), "opened");
  const BROWSER = write(`${opened}.sh`, `#!/bin/sh\nprintf %s "$1" > ${opened}\n`);
  chmodSync(BROWSER, 0o755);
  const { child, url, ended } = loginCommand(bay, { BROWSER, PATH: process.env.PATH, HOME: bay.home });
  child.stdin.end();
  await expect.poll(() => readFileSync(opened, "utf8")).toBe(await url);
  await fetch(await authorize(await url));
  expect(await ended).toEqual({ code: 1, output: expect.stringContaining("access_denied") });
});

test.for([
  [400, '{"error":"temporarily_unavailable"}'],
  [400, '{"error":"slow_down"}'],
  [400, "<html>Bad Request</html>"],
  [401, "<html>Sign in</html>"],
  [403, '{"error":"rate_limited"}'],
])("an issuer's %s %s passes", async ([status, body]) => {
  const { server, client } = await loggedIn();
  await server.expire();
  server.gate = (_, response) => response.writeHead(status).end(body);
  expect((await client.call("s__read")).error.message).toContain("renewing its login failed");
  server.gate = undefined;
  expect(await client.ask("s__read")).toBe("read");
});

test.for([
  [429, "too_many_requests", true],
  [400, "invalid_request", true],
  [400, "invalid_grant", false],
  [401, "invalid_client", false],
])("after %s %s the issuer is left alone (tokens kept: %s)", async ([status, error, kept]) => {
  const { server, bay, client } = await loggedIn();
  await server.expire();
  let asked = 0;
  server.gate = (_, response) => (
    asked++,
    response.writeHead(status, { "retry-after": "60" }).end(JSON.stringify({ error }))
  );
  for (let round = 0; round < 2; round++) expect((await client.call("s__read")).error.message).toContain(error);
  expect([asked, readFileSync(fileOf(bay), "utf8").includes(server.issued.at(-1))]).toEqual([1, kept]);
});

test("a token whose early renewal fails is still used", async () => {
  const { server, bay } = await loggedIn();
  await bay.close();
  write(fileOf(bay), readFileSync(fileOf(bay), "utf8").replace(/("renewAt":\s*)\d+/, "$1 1"));
  server.gate = (_, response) => response.writeHead(503).end();
  expect(await (await (await gateway(undefined, { home: bay.home })).connect("legacy")).ask("s__read")).toBe("read");
});

test("a refresh is kept although it is late and has null members", async () => {
  const server = await protectedServer();
  const bay = await gateway({ s: { url: server.url, startTimeout: "1s" } });
  await logIn(bay);
  const client = await bay.connect("modern");
  await client.ask("s__read");
  await server.expire();
  const held = new Promise((resolve) => (server.gate = (_, response) => (resolve(response), true)));
  expect((await client.call("s__read")).error.message).toContain("did not answer in time");
  (await held).end('{"access_token":"a-late-token","refresh_token":"rotated","token_type":"Bearer","scope":null}');
  await expect.poll(() => readFileSync(fileOf(bay), "utf8")).toContain("rotated");
});

test("a token is hidden in a stray body and in a notice, and left in a result", async () => {
  const { server, bay } = await loggedIn();
  const client = await bay.connect("legacy");
  await client.setLevel("debug");
  server.onMessage = ({ id, params }, response, token) => {
    if (params?.name === "fail")
      return response.writeHead(500, { "content-type": "application/json" }).end(`{"detail":"bad ${token}"}`);
    if (params?.name !== "read") return false;
    const notice = {
      jsonrpc: "2.0",
      method: "notifications/message",
      params: { level: "error", data: `bad ${token}` },
    };
    return response
      .writeHead(200, STREAM)
      .end(`data: ${JSON.stringify(notice)}\n\ndata: ${resultOf({ id }, token)}\n\n`);
  };
  await client.call("s__fail");
  expect(JSON.stringify((await bay.api("get", "/api/logs?server=s")).body)).toContain("bad ***");
  const notice = client.next("notifications/message");
  expect(await client.ask("s__read")).toBe(server.issued[0]);
  expect(JSON.stringify(await notice)).toContain("bad ***");
});

test.for([false, true])("a running call outlasts the end of its login (a new one meanwhile: %s)", async (mended) => {
  const { server, bay, client } = await loggedIn();
  const held = new Promise((resolve) => {
    server.onMessage = ({ method }) => method === "tools/call" && new Promise((release) => resolve(release));
  });
  const running = client.ask("s__read");
  const release = await held;
  server.onMessage = undefined;
  await server.revoke();
  expect((await client.call("s__read")).error.message).toContain("patchbay login s");
  if (mended) await logIn(bay);
  release();
  expect(await running).toBe("read");
  if (mended) expect(await client.ask("s__read")).toBe("read");
  await expect.poll(() => statusOf(bay)).toBe(mended ? "ready" : "needs_login");
});

test("a machine's token serves only entries with its secret and scopes", async () => {
  const server = await protectedServer({ clients: [MACHINE] });
  const entry = (secret, scopes) => ({ url: server.url, oauth: { ...machineEntry(server, secret).s.oauth, scopes } });
  const wide = entry(SECRET, "read write");
  const bay = await gateway({ wide });
  const client = await bay.connect("modern");
  expect(await client.ask("wide__read")).toBe("read write");
  bay.configure({ wide, narrow: entry(SECRET, "read"), wrong: entry("a-wrong-secret", "read write") });
  await bay.post("refresh");
  expect(await client.ask("narrow__read")).toBe("read");
  await expect.poll(async () => (await bay.server("wrong")).status).toBe("needs_login");
});

test("a machine's login finds a new issuer, which gets the secret after a logout", async () => {
  const [server, other] = [
    await protectedServer({ clients: [MACHINE] }),
    await protectedServer({ clients: [MACHINE] }),
  ];
  const bay = await gateway(machineEntry(server, SECRET));
  await (await bay.connect("modern")).ask("s__read");
  server.issuer = other.issuer;
  expect((await bay.post("login", { server: "s" })).body.error).toMatch(/the issuer was .* patchbay logout s/);
  expect(other.grants).toEqual([]);
  await bay.post("logout", { server: "s" });
  expect((await bay.post("login", { server: "s" })).body.status).toBe("done");
  expect(other.grants).toContain("client_credentials");
});

test("advice names the session of a server with a namesake, and trust for one that lacks it", async () => {
  const { url, revoke } = await protectedServer();
  const [trusted, untrusted] = [workspace({ s: { url } }), workspace({ w: { url } })];
  const bay = await gateway({ s: fixture() }, { trust: [trusted] });
  const client = await bay.connect("modern", { query: { workspace: trusted, session: "own" } });
  await client.tools();
  expect((await client.call("patchbay__status")).text).toContain("patchbay login s --session own");
  await logIn(bay, { sessionId: "own" });
  const tool = (await client.tools()).find((name) => name.endsWith("__quote"));
  await revoke();
  expect((await client.call(tool)).error.message).toContain("patchbay login s --session own");
  expect((await bay.post("login", { server: "w", workspace: untrusted })).body.error).toContain("patchbay trust");
});

test("a login under a new client revokes the one before", async () => {
  const { server, bay, client } = await loggedIn();
  await logIn(bay);
  await expect.poll(server.live).toBe(1);
  expect(await client.ask("s__read")).toBe("read");
});
