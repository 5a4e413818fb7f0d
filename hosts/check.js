// The check that run.js starts in its namespaces.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { build } from "rolldown";
import { createGateway } from "../dist/index.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const EXAMPLE = here("node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/index.js");
const EXAMPLE_PORT = 3001;
const PAGE = `<!doctype html><iframe sandbox="allow-scripts" width="480" height="520"></iframe><script type="module" src="/page.js"></script>`;
const OFFLINE = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
const [screenshots] = process.argv.slice(2);

const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find((file) => existsSync(file));
assert.ok(executablePath, "Install Chromium, or name it in CHROMIUM.");

const { output } = await build({
  input: here("page.js"),
  platform: "browser",
  write: false,
  output: { codeSplitting: false },
});
const site = createServer(({ url }, response) => {
  const [type, body] = url === "/page.js" ? ["text/javascript", output[0].code] : ["text/html", PAGE];
  response.writeHead(200, { "content-type": `${type}; charset=utf-8` }).end(body);
}).listen(0, "127.0.0.1");

const example = spawn(process.execPath, [EXAMPLE], {
  env: { PORT: String(EXAMPLE_PORT) },
  stdio: ["ignore", "pipe", "inherit"],
});
await once(example.stdout, "data");
const exampleUrl = `http://127.0.0.1:${EXAMPLE_PORT}/mcp`;

const home = mkdtempSync(join(tmpdir(), "hosts-"));
const stdio = { command: process.execPath, args: [EXAMPLE, "--stdio"] };
const mcpServers = { own: stdio, shared: { ...stdio, scope: "shared" }, remote: { url: exampleUrl } };
mkdirSync(join(home, "config"));
writeFileSync(join(home, "config", ".mcp.json"), JSON.stringify({ mcpServers }));
const gateway = await createGateway({ home, port: 0, logLevel: "error" });
const browser = await chromium.launch({ executablePath, args: OFFLINE });

/** Renders the app, and presses its button. Returns what the host was given, and how the app looks apart from its time. */
async function show(name, connection) {
  const page = await browser.newPage({ viewport: { width: 500, height: 540 } });
  page.setDefaultTimeout(20_000);
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  const given = await page.evaluate((to) => globalThis.showApp(to), connection);
  const app = page.frameLocator("iframe");
  const time = app.locator("#server-time");
  await time.filter({ hasText: given.time }).waitFor();
  await app.getByRole("button", { name: "Get Server Time" }).click();
  const next = await time.filter({ hasNotText: given.time }).textContent();
  if (screenshots) await page.screenshot({ path: join(screenshots, `${name}.png`) });
  assert.ok(Date.parse(next) > Date.parse(given.time), `${name}: after ${given.time}, the button gave ${next}`);
  await time.evaluate((element) => (element.textContent = "TIME"));
  // Screenshots of one page are not always equal, so the boxes and their texts are compared.
  const layout = await app
    .locator("main *")
    .evaluateAll((all) => all.map((each) => ({ text: each.textContent, ...each.getBoundingClientRect().toJSON() })));
  assert.ok(
    layout.some(({ width }) => width > 0),
    `${name}: the app shows nothing`,
  );
  await page.close();
  console.log(`${name}: ${given.tool} rendered in the ${given.era} era, and its button works`);
  return { ...given, layout };
}

/** The three copies have the same tool names, so a client takes one of them. */
function through(server, mode, query) {
  const without = Object.keys(mcpServers)
    .filter((name) => name !== server)
    .join();
  const url = `${gateway.url}/mcp?${new URLSearchParams({ without, ...query }).toString()}`;
  return { url, mode, headers: { authorization: `Bearer ${gateway.tokens.agent}` } };
}

try {
  const direct = await show("direct", { url: exampleUrl, mode: "legacy" });
  const roads = {
    session: through("own", "legacy"),
    "shared-modern": through("shared", "auto"),
    "remote-search": through("remote", "legacy", { mode: "search" }),
  };
  const unlocated = (contents) => contents.map(({ uri: _, ...content }) => content);
  for (const [name, connection] of Object.entries(roads)) {
    const { contents, layout } = await show(name, connection);
    assert.deepEqual(unlocated(contents), unlocated(direct.contents), `${name}: the app is not the server's own`);
    assert.deepEqual(layout, direct.layout, `${name}: the app looks different`);
  }
  console.log("Passed: through the gateway the app has the same content and layout as directly.");
} finally {
  await browser.close();
  await gateway.close();
  example.kill("SIGKILL");
  site.close();
  rmSync(home, { recursive: true });
}
