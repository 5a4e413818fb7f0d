import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, gateway, globalFile, patchbay, scratch, write } from "../support/world.js";

const STORED = ["pins.json", "switches.json", "trust.json", "tokens.json"];

function homeWithDamaged(file) {
  const home = scratch();
  write(globalFile(home), { s: fixture() });
  write(join(home, "state", file), "{");
  return home;
}

test.for(STORED)("serve exits with an error that names a damaged %s", async (file) => {
  const run = await patchbay(homeWithDamaged(file), ["serve", "--port", "0"]);
  expect(run).toMatchObject({ code: 1, stderr: expect.stringContaining(file) });
});

test("serve exits if its audit log cannot be opened", async () => {
  const home = scratch();
  const run = await patchbay(home, ["serve", "--port", "0", "--audit-log", join(write(globalFile(home), {}), "log")]);
  expect(run).toMatchObject({ code: 1, stderr: expect.stringContaining("audit log") });
});

test("a failed start frees the home for the next one", async () => {
  const home = homeWithDamaged("pins.json");
  await expect(gateway(undefined, { home })).rejects.toThrow("pins.json");
  write(join(home, "state", "pins.json"), '{"version": 1, "servers": {}}');
  expect(await (await gateway(undefined, { home })).server("s")).toMatchObject({ name: "s" });
});
