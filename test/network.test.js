// Which addresses are reached, and by what way. Names are resolved by the test, and every peer is its own.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect, isIP } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { Mask } from "../dist/config/secrets/mask.js";
import { AddressRule } from "../dist/transports/network/addresses.js";
import { Dialer } from "../dist/transports/network/dialer.js";
import { discover } from "../dist/transports/oauth/discovery.js";
import { systemClock } from "../dist/util/clock.js";
import { createLog } from "../dist/util/log.js";
import { scripted } from "./fixtures/scripted.js";
import { daemon, gateway, listen, scratch } from "./support/world.js";

/** Makes the certificate, where it is installed. */
const OPENSSL = "openssl";

const resolver = (names) => (host, _, done) =>
  names[host]
    ? done(
        null,
        names[host].map((address) => ({ address, family: isIP(address) })),
      )
    : done(Object.assign(new Error("unknown"), { code: "ENOTFOUND" }));

/** What a rule says of an address, by name and as a literal. Nothing is connected to. */
async function verdicts(address, publicOnly) {
  const rule = new AddressRule(resolver({ name: [address] }), publicOnly);
  const literal = new URL(`https://${isIP(address) === 6 ? `[${address}]` : address}`);
  const checks = [promisify(rule.lookup)("name", {}), rule.check(literal)];
  const said = await Promise.all(
    checks.map((check) =>
      check.then(
        () => "admitted",
        ({ message }) => message,
      ),
    ),
  );
  return { said, exposed: rule.exposed };
}
const twice = (words) => [expect.stringContaining(words), expect.stringContaining(words)];
const words = (text) => text.split(/\s+/);

test.for(words("169.254.0.1 169.254.255.255 fe80::1 febf::1 ::ffff:169.254.0.1 64:ff9b::a9fe:1"))(
  "%s is always refused",
  async (address) => expect((await verdicts(address)).said).toEqual(twice("link-local")),
);

test.for(
  words(`127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 224.0.0.1 255.255.255.255 :: ::1 fd12::1 ff02::1
    ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1`),
)("%s is private", async (address) => {
  expect(await verdicts(address)).toEqual({ said: twice("admitted"), exposed: false });
  expect((await verdicts(address, "so")).said).toEqual(twice("no public address"));
});

test.for(words("93.184.216.34 172.32.0.1 2606:2800::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822"))(
  "%s is public",
  async (address) => expect(await verdicts(address, "so")).toEqual({ said: twice("admitted"), exposed: true }),
);

test("a socket gets the addresses that were checked, and each new answer is checked again", async () => {
  const names = { name: ["93.184.216.34"] };
  const lookup = promisify(new AddressRule(resolver(names), "so").lookup);
  expect(await lookup("name", { all: true })).toEqual([{ address: "93.184.216.34", family: 4 }]);
  names.name.push("10.0.0.1");
  await expect(lookup("name", { all: true })).rejects.toThrow("name (10.0.0.1) is no public address");
});

/** Starts a server of the test's own, which counts its connections. */
async function own(server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket));
  onTestFinished(() => void (server.close(), sockets.forEach((socket) => socket.destroy())));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { port: server.address().port, sockets };
}

/** A proxy that takes every request and tunnel to this port, whatever it names. */
async function proxyTo(port) {
  const asked = [];
  const server = createServer((request, response) => {
    asked.push(request.url);
    const { method, headers } = request;
    const onward = forward({ host: "127.0.0.1", port, method, headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
  }).on("connect", ({ url }, socket) => {
    asked.push(url);
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(port, "127.0.0.1").on("error", () => socket.destroy())).pipe(socket);
  });
  return { asked, url: `127.0.0.1:${(await own(server)).port}` };
}

const errorOf = (bay, name) => expect.poll(async () => (await bay.server(name)).error);

test('"network": "public" refuses private addresses and plain http, and uses no proxy', async () => {
  const { port, sockets } = await own(createServer());
  const proxy = await proxyTo(port);
  const entry = (url) => ({ url, network: "public" });
  const bay = await gateway(
    {
      named: entry(`https://inside.test:${port}/mcp`),
      literal: entry(`https://0x7f.1:${port}/mcp`),
      unknown: entry(`https://unknown.test:${port}/mcp`),
      plain: entry(`http://inside.test:${port}/mcp`),
      user: { url: `http://me:a-password@127.0.0.1:${port}/mcp` },
    },
    { lookup: resolver({ "inside.test": ["127.0.0.1"] }), env: { HTTPS_PROXY: proxy.url } },
  );
  await errorOf(bay, "named").toContain('inside.test (127.0.0.1) is no public address, and the entry says "network"');
  await errorOf(bay, "literal").toContain("127.0.0.1 is no public address");
  await errorOf(bay, "unknown").toContain("its name was not found");
  expect((await bay.listing()).global.skipped.map(({ reason }) => reason)).toEqual([
    expect.stringContaining("must start with https://"),
    expect.stringContaining('Authorization header with "headers"'),
  ]);
  expect([sockets, proxy.asked]).toEqual([[], []]);
});

const dialerWith = (names) => new Dialer({ env: {} }, createLog("silent"), systemClock, resolver(names));
const entryWith = (fields) => ({
  launch: { url: "https://server.test/mcp", headers: {}, ...fields },
  mask: new Mask([]),
});

test('"network": "public" follows no redirect, even within the origin', async () => {
  const redirect = { statusCode: 307, headers: { location: "/moved" }, body: { dump() {} } };
  const send = async ({ pathname }) => (pathname === "/mcp" ? redirect : { statusCode: 200, pathname });
  const follow = async (fields) => {
    const network = await dialerWith({}).network(entryWith(fields));
    return network.follow(network.url, send, () => {});
  };
  expect((await follow()).pathname).toBe("/moved");
  await expect(follow({ network: "public" })).rejects.toThrow("redirect");
});

test.for(["http://127.0.0.1", "http://localhost", "https://inside.test"])(
  "a public server cannot steer discovery to %s",
  async (origin) => {
    const { port, sockets } = await own(createServer());
    const dialer = dialerWith({ "inside.test": ["127.0.0.1"], localhost: ["127.0.0.1"] });
    const challenge = { metadataUrl: `${origin}:${port}/about`, exposed: true };
    await expect(discover(entryWith(), dialer, { challenge })).rejects.toThrow(
      "a public server may not point to a private",
    );
    expect(sockets).toEqual([]);
  },
);

test("the proxy takes all but loopback, NO_PROXY and refused addresses", async () => {
  const { port } = await own(createServer(scripted().handler));
  const proxy = await proxyTo(port);
  const at = (host) => ({ url: `http://${host}:${port}/mcp` });
  const bay = await gateway(
    { far: at("far.test"), near: at("near.test"), loop: at("127.0.0.1"), link: at("link.test") },
    {
      lookup: resolver({ "near.test": ["127.0.0.1"], "link.test": ["fe80::1"] }),
      env: { http_proxy: proxy.url, NO_PROXY: "near.test" },
    },
  );
  const client = await bay.connect("modern");
  for (const name of ["far", "near", "loop"]) expect(await client.ask(`${name}__work`)).toBe("ok");
  await errorOf(bay, "link").toContain("link-local");
  expect([...new Set(proxy.asked)]).toEqual([at("far.test").url]);
});

test("a refused connection and a port without TLS are named", async () => {
  const closed = createServer();
  const { port } = await own(closed);
  const plain = await listen(() => {});
  await once(closed.close(), "close");
  const bay = await gateway({
    closed: { url: `http://127.0.0.1:${port}` },
    plain: { url: plain.replace("http", "https") },
  });
  await errorOf(bay, "closed").toContain("the connection was refused");
  await errorOf(bay, "plain").toContain("does not speak TLS");
});

test.runIf(spawnSync(OPENSSL, ["version"]).status === 0)(
  "a certificate needs its authority, also in a tunnel",
  async () => {
    const [key, cert] = ["key", "cert"].map((name) => join(scratch(), name));
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext";
    spawnSync(OPENSSL, [...words(request), "subjectAltName=IP:127.0.0.1,DNS:far.test", "-keyout", key, "-out", cert]);
    const { port } = await own(
      createSecureServer({ key: readFileSync(key), cert: readFileSync(cert) }, scripted().handler),
    );
    const proxy = await proxyTo(port);
    const direct = { url: `https://127.0.0.1:${port}/mcp` };
    const doubtful = await gateway(
      { direct, far: { url: "https://far.test/mcp" } },
      { lookup: resolver({}), env: { HTTPS_PROXY: `http://${proxy.url}` } },
    );
    for (const name of ["direct", "far"]) await errorOf(doubtful, name).toMatch(/certificate.*NODE_EXTRA_CA_CERTS/);
    expect(proxy.asked).toContain("far.test:443");
    const trusting = await daemon({ direct }, { env: { NODE_EXTRA_CA_CERTS: cert } });
    expect(await (await trusting.connect("modern")).ask("direct__work")).toBe("ok");
  },
);
