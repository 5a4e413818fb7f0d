// What all commands have in common.
import { expect, test } from "vitest";
import { patchbay, scratch } from "../support/world.js";

test("a command that needs the daemon exits with code 3 if none is running", async () => {
  expect(await patchbay(scratch(), ["status"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("no daemon is running"),
  });
});

test("an unknown option exits with code 2", async () => {
  expect(await patchbay(scratch(), ["status", "--nope"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("unknown option"),
  });
});

test("--help lists the commands under headings", async () => {
  expect(await patchbay(scratch(), ["--help"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Connect clients:\n  import [^]*^  doctor [^]*^Limit agents:\n  disable /m),
  });
});

test("the help of setup names the clients", async () => {
  expect((await patchbay(scratch(), ["setup", "--help"])).stdout).toMatch(/choices:\s+"claude-code",\s+"codex"/);
});

test("a command's help has examples", async () => {
  expect((await patchbay(scratch(), ["help", "setup"])).stdout).toContain(
    "Examples:\n  patchbay setup claude-code --write",
  );
});
