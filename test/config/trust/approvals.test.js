// What an approval covers, and in which other folders it counts.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gateway, scratch, workspace, write } from "../../support/world.js";

const approvedIn = async (bay, path) =>
  (await bay.api("get", `/api/trust?path=${encodeURIComponent(path)}`)).body.entries.map(({ approved }) => approved);

describe("a repository's approvals", () => {
  /** A repository, a linked worktree of it, and a copy of that worktree which the repository does not know. */
  async function repository() {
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
    const approvals = async () => ({ linked: await approvedIn(bay, linked), copy: await approvedIn(bay, copy) });
    const trust = (body) => bay.post("trust", { path: main, ...body });
    return { approvals, trust, editLinked: () => write(join(linked, ".mcp.json"), { s: { command: "y" } }) };
  }

  test("count in a linked worktree, but not in a folder that only claims to be one", async () => {
    const { approvals, trust } = await repository();
    expect(await approvals()).toEqual({ linked: [false], copy: [false] });
    await trust({ trusted: true });
    expect(await approvals()).toEqual({ linked: [true], copy: [false] });
  });

  test("do not cover an entry that the worktree has changed", async () => {
    const { approvals, trust, editLinked } = await repository();
    await trust({ trusted: true });
    editLinked();
    expect(await approvals()).toEqual({ linked: [false], copy: [false] });
  });

  test("cover a worktree's changed entry for as long as the repository is always trusted", async () => {
    const { approvals, trust, editLinked } = await repository();
    await trust({ trusted: true });
    editLinked();
    await trust({ trusted: true, always: true });
    expect(await approvals()).toEqual({ linked: [true], copy: [false] });
    await trust({ trusted: false });
    expect(await approvals()).toEqual({ linked: [false], copy: [false] });
  });
});

describe("an approved remote entry", () => {
  const oauth = { clientId: "${ID}", clientSecret: "hunter2" };
  const entry = { url: "https://127.0.0.1:1/mcp", disabled: true, network: "public", oauth };

  async function approved() {
    const path = workspace({ s: entry });
    const bay = await gateway({});
    const { body } = await bay.post("trust", { path, trusted: true });
    return { bay, path, report: body };
  }

  test("is shown with its client secret masked", async () => {
    const { report } = await approved();
    expect(report.entries[0].launch.oauth).toEqual({ clientId: "${ID}", clientSecret: "***" });
  });

  test.for([
    ["needs approval again when its network rule changes", { network: "any" }, false],
    ["needs approval again when its OAuth scopes change", { oauth: { ...oauth, scopes: "admin" } }, false],
    ["stays approved when its description or timeout changes", { description: "new", timeout: "5s" }, true],
  ])("%s", async ([, change, stillApproved]) => {
    const { bay, path } = await approved();
    write(join(path, ".mcp.json"), { s: { ...entry, ...change } });
    expect(await approvedIn(bay, path)).toEqual([stillApproved]);
  });

  test("needs approval again when .env changes its client id", async () => {
    const { bay, path } = await approved();
    write(join(path, ".env"), "ID=other");
    expect(await approvedIn(bay, path)).toEqual([false]);
  });
});
