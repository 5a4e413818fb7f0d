// `patchbay login` and `patchbay logout`.
import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { authorize, protectedServer } from "../../fixtures/issuer.js";
import { loggedIn, statusOf } from "../../support/login.js";
import { eventually } from "../../support/setup.js";
import { CLI, gateway, patchbay, readText, scratch, start, write } from "../../support/world.js";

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

test("login takes a pasted redirect", async () => {
  const bay = await gateway({ s: { url: (await protectedServer()).url } });
  const { child, url, ended } = loginCommand(bay);
  child.stdin.write(`something else\n${await authorize(await url)}\n`);
  expect(await ended).toEqual({ code: 0, output: expect.stringMatching(/Paste all of it[^]*Logged in to s/) });
  expect(await statusOf(bay)).toBe("ready");
});

test("logout ends the login", async () => {
  const { bay } = await loggedIn();
  expect((await patchbay(bay.home, ["logout", "s"], { cwd: bay.home })).stdout).toContain("Logged out of s");
  expect(await statusOf(bay)).toBe("needs_login");
});

describe.runIf(process.platform === "linux")("login with a browser", () => {
  async function loginWithBrowser() {
    const server = await protectedServer();
    server.deny = { error: "access_denied" };
    const bay = await gateway({ s: { url: server.url } });
    const opened = join(scratch(), "opened");
    const BROWSER = write(`${opened}.sh`, `#!/bin/sh\nprintf %s "$1" > ${opened}\n`);
    chmodSync(BROWSER, 0o755);
    const { child, url, ended } = loginCommand(bay, { BROWSER, PATH: process.env.PATH, HOME: bay.home });
    child.stdin.end();
    return { url, ended, opened };
  }

  test("opens the address that it prints", async () => {
    const { url, opened } = await loginWithBrowser();
    await expect.poll(() => readFileSync(opened, "utf8")).toBe(await url);
  });

  test("fails if the user denies access", async () => {
    const { url, ended, opened } = await loginWithBrowser();
    await eventually(() => readText(opened));
    await fetch(await authorize(await url));
    expect(await ended).toEqual({ code: 1, output: expect.stringContaining("access_denied") });
  });
});
