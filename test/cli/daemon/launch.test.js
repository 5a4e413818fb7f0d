// Commands that start the daemon when none is running.
import { join } from "node:path";
import { expect, test } from "vitest";
import { listen, patchbay, scratch, write } from "../../support/world.js";

test("a global file that cannot be read does not keep the daemon from starting", async () => {
  const home = scratch();
  write(join(home, "config", ".mcp.json"), Buffer.from("\uFEFF{}", "utf16le"));
  const { stdout } = await patchbay(home, ["doctor"], { cwd: home, env: { PATCHBAY_PORT: "0" } });
  await patchbay(home, ["stop"]);
  expect(stdout).toContain("save it as UTF-8");
});

test("a daemon that cannot start says why", async () => {
  const { port } = new URL(await listen(() => {}));
  expect(await patchbay(scratch(), ["connect"], { env: { PATCHBAY_PORT: port } })).toMatchObject({
    code: 3,
    stdout: "",
    stderr: expect.stringContaining(`port ${port} on 127.0.0.1 is already in use`),
  });
});
