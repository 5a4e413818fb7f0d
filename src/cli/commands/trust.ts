import { resolve } from "node:path";
import { createInterface } from "node:readline/promises";
import { Command } from "commander";
import type { TrustReport } from "../../routes/trust.js";
import { type Common, rest } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show, waiting } from "../output.js";
import { listingOf, ownSession } from "../daemon/session.js";
import { ensureDaemon } from "./start.js";
import { showGroup } from "./status.js";

interface Flags extends Common {
  always?: boolean;
  revoke?: boolean;
  yes?: boolean;
}

export const trust = (): Command =>
  new Command("trust")
    .description("show a workspace's servers, and approve them as they are written now")
    .argument("[dir]", "the workspace", ".")
    .option("--always", "also cover its subfolders and later edits")
    .option("--revoke", "take trust back")
    .option("-y, --yes", "do not ask, even on a terminal")
    .option("--json", "print the result as JSON")
    .addHelpText("after", examples("trust", "trust --always ~/work", "trust --revoke"))
    .action(async (dir: string, flags: Flags) => {
      await ensureDaemon(flags);
      await (flags.revoke ? revoke : grant)(resolve(dir), flags);
    });

async function grant(path: string, flags: Flags): Promise<void> {
  const before = await rest<TrustReport>(flags, "GET", `/api/trust?path=${encodeURIComponent(path)}`);
  if (!before.entries.length && !before.error && !flags.always)
    throw new Error(`${before.file} names no servers; --always trusts the folder whatever it holds later`);
  if (!flags.json) show(false, before, () => describe(before));
  if (
    process.stdin.isTTY &&
    !flags.yes &&
    !flags.json &&
    !(await confirm("These run with your permissions. Approve?"))
  ) {
    throw new Error("nothing was approved");
  }
  const approval = { path, trusted: true, always: flags.always, digest: before.digest };
  const after = await waiting("Approving", rest<TrustReport>(flags, "POST", "/api/trust", approval));
  // Listing fetches the catalogs, so that the first agent here does not wait for them.
  const listing = await listingOf(flags, await ownSession(flags, path));
  show(flags.json, after, () => [
    ...showGroup(listing, "workspace"),
    flags.always
      ? `Trusted ${after.path}, its subfolders and later edits.`
      : "Approved. A new or changed entry will need approval again.",
  ]);
}

async function revoke(path: string, flags: Flags): Promise<void> {
  const after = await rest<TrustReport>(flags, "POST", "/api/trust", { path, trusted: false });
  if (after.coveredBy)
    throw new Error(`${after.path} is still trusted as part of ${after.coveredBy}; revoke that folder`);
  if (after.sharedWith && after.entries.some(({ approved }) => approved))
    throw new Error(`${after.path} is a worktree, and still has the approvals of ${after.sharedWith}; revoke those`);
  show(flags.json, after, () => [`${after.path} is no longer trusted.`]);
}

function describe({ file, entries }: TrustReport): string[] {
  const lines = entries.flatMap(({ name, approved, launch = {}, problem }) => [
    `  ${JSON.stringify(name)}${approved ? " (already approved)" : ""}${problem ? `: ${problem}` : ""}`,
    ...Object.entries(launch).map(([field, value]) => `    ${field}: ${JSON.stringify(value)}`),
  ]);
  return [file, ...lines];
}

export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface(process.stdin, process.stderr);
  const answer = await terminal.question(`${question} [y/N] `).finally(() => terminal.close());
  return /^y/i.test(answer.trim());
}
