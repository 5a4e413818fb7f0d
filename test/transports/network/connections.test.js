// How the gateway connects to remote servers: address rules, proxies and TLS.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scripted } from "../../fixtures/scripted.js";
import { listenCounting, proxyTo, resolver } from "../../support/network.js";
import { shareSetup } from "../../support/setup.js";
import { daemon, gateway, listen, scratch } from "../../support/world.js";

const errorOf = (bay, name) => expect.poll(async () => (await bay.server(name)).error);

describe('"network": "public"', () => {
  shareSetup(async () => {
    const { port, sockets } = await listenCounting(createServer());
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
    return { bay, sockets, proxy };
  });

  test("refuses a name that resolves to a private address", async ({ bay }) => {
    await errorOf(bay, "named").toContain('inside.test (127.0.0.1) is no public address, and the entry says "network"');
  });

  test("refuses a private address in an unusual notation", async ({ bay }) => {
    await errorOf(bay, "literal").toContain("127.0.0.1 is no public address");
  });

  test("reports a name that is not found", async ({ bay }) => {
    await errorOf(bay, "unknown").toContain("its name was not found");
  });

  test("skips an entry whose URL is plain http or has a password", async ({ bay }) => {
    expect((await bay.listing()).global.skipped.map(({ reason }) => reason)).toEqual([
      expect.stringContaining("must start with https://"),
      expect.stringContaining('Authorization header with "headers"'),
    ]);
  });

  test("connects neither to a refused address nor to the proxy", async ({ bay, sockets, proxy }) => {
    for (const name of ["named", "literal", "unknown"]) await errorOf(bay, name).toBeDefined();
    expect({ sockets, proxied: proxy.asked }).toEqual({ sockets: [], proxied: [] });
  });
});

describe("with a proxy", () => {
  shareSetup(async () => {
    const { port } = await listenCounting(createServer(scripted().handler));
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
    return { bay, client, proxy, at };
  });

  test.for([
    ["a name that only the proxy knows", "far"],
    ["a name in NO_PROXY", "near"],
    ["loopback", "loop"],
  ])("%s is reached", async ([, name], { client }) => {
    expect(await client.ask(`${name}__work`)).toBe("ok");
  });

  test("a link-local address is still refused", async ({ bay }) => {
    await errorOf(bay, "link").toContain("link-local");
  });

  test("loopback, NO_PROXY and refused addresses do not go to the proxy", async ({ bay, client, proxy, at }) => {
    for (const name of ["far", "near", "loop"]) await client.ask(`${name}__work`);
    await errorOf(bay, "link").toBeDefined();
    expect([...new Set(proxy.asked)]).toEqual([at("far.test").url]);
  });
});

test("a refused connection is reported as such", async () => {
  const closed = createServer();
  const { port } = await listenCounting(closed);
  await once(closed.close(), "close");
  const bay = await gateway({ closed: { url: `http://127.0.0.1:${port}` } });
  await errorOf(bay, "closed").toContain("the connection was refused");
});

test("an https URL whose port does not speak TLS is reported as such", async () => {
  const plain = await listen(() => {});
  const bay = await gateway({ plain: { url: plain.replace("http", "https") } });
  await errorOf(bay, "plain").toContain("does not speak TLS");
});

/** Makes the certificate. The tests that need one are skipped if it is not installed. */
const OPENSSL = "openssl";

describe.runIf(spawnSync(OPENSSL, ["version"]).status === 0)("a self-signed certificate", () => {
  shareSetup(async () => {
    const [key, cert] = ["key", "cert"].map((name) => join(scratch(), name));
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext";
    spawnSync(OPENSSL, [
      ...request.split(" "),
      "subjectAltName=IP:127.0.0.1,DNS:far.test",
      "-keyout",
      key,
      "-out",
      cert,
    ]);
    const { port } = await listenCounting(
      createSecureServer({ key: readFileSync(key), cert: readFileSync(cert) }, scripted().handler),
    );
    const proxy = await proxyTo(port);
    const direct = { url: `https://127.0.0.1:${port}/mcp` };
    const doubtful = await gateway(
      { direct, far: { url: "https://far.test/mcp" } },
      { lookup: resolver({}), env: { HTTPS_PROXY: `http://${proxy.url}` } },
    );
    return { cert, direct, proxy, doubtful };
  });

  test("is refused with the fix", async ({ doubtful }) => {
    await errorOf(doubtful, "direct").toMatch(/certificate.*NODE_EXTRA_CA_CERTS/);
  });

  test("is also refused through a proxy's tunnel", async ({ doubtful, proxy }) => {
    await errorOf(doubtful, "far").toMatch(/certificate.*NODE_EXTRA_CA_CERTS/);
    expect(proxy.asked).toContain("far.test:443");
  });

  test("is accepted if NODE_EXTRA_CA_CERTS names it", async ({ cert, direct }) => {
    const trusting = await daemon({ direct }, { env: { NODE_EXTRA_CA_CERTS: cert } });
    expect(await (await trusting.connect("modern")).ask("direct__work")).toBe("ok");
  });
});
