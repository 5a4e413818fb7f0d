// What an approval covers, and where else it counts.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { gateway, scratch, workspace, write } from "./support/world.js";

const approvedIn = async (bay, path) =>
  (await bay.api("get", `/api/trust?path=${encodeURIComponent(path)}`)).body.entries.map(({ approved }) => approved);

test("a linked worktree shares its repository's approvals; a folder that only claims to be one does not", async () => {
  const main = workspace({ s: { command: "x" } });
  const [linked, copy] = [join(scratch(), "linked"), join(scratch(), "copy")];
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd: main });
  git("init", "-q");
  git("add", ".");
  git("commit", "-qm", "a");
  git("worktree", "add", "-q", linked);
  cpSync(linked, copy, { recursive: true });
  const bay = await gateway({});
  const both = async () => [...(await approvedIn(bay, linked)), ...(await approvedIn(bay, copy))];
  expect(await both()).toEqual([false, false]);
  await bay.post("trust", { path: main, trusted: true });
  expect(await both()).toEqual([true, false]);
  write(join(linked, ".mcp.json"), { s: { command: "y" } });
  expect(await both()).toEqual([false, false]);
  await bay.post("trust", { path: main, trusted: true, always: true });
  expect(await both()).toEqual([true, false]);
  await bay.post("trust", { path: main, trusted: false });
  expect(await both()).toEqual([false, false]);
});

test("how a server logs in and where it may connect need approval; its description does not", async () => {
  const oauth = { clientId: "${ID}", clientSecret: "hunter2" };
  const entry = { url: "https://127.0.0.1:1/mcp", disabled: true, network: "public", oauth };
  const path = workspace({ s: entry });
  const bay = await gateway({});
  const { body } = await bay.post("trust", { path, trusted: true });
  expect(body.entries[0].launch.oauth).toEqual({ clientId: "${ID}", clientSecret: "***" });
  const after = (change) => (write(join(path, ".mcp.json"), { s: { ...entry, ...change } }), approvedIn(bay, path));
  expect(await after({ network: "any" })).toEqual([false]);
  expect(await after({ oauth: { ...oauth, scopes: "admin" } })).toEqual([false]);
  expect(await after({ description: "new", timeout: "5s" })).toEqual([true]);
  write(join(path, ".env"), "ID=other");
  expect(await approvedIn(bay, path)).toEqual([false]);
});
