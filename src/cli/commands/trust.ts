import { resolve } from "node:path";
import type { TrustReport } from "../../routes/trust.js";
import { Fault } from "../../util/fault.js";
import { isFolder, realPath } from "../../util/paths.js";
import { command } from "../command.js";
import { get, post } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { attach, fetchListing } from "../daemon/session.js";
import { showLostGuards } from "../findings.js";
import { workspaceAt } from "../invocation.js";
import { confirm, print, showGroup, waiting } from "../output.js";

interface Flags {
  always?: boolean;
  revoke?: boolean;
  yes?: boolean;
}

export default command("show a workspace's servers, and approve them as they are written now")
  .argument("[dir]", "the workspace; by default that of this folder")
  .option("--always", "also cover its subfolders and later edits")
  .option("--revoke", "take trust back")
  .option("-y, --yes", "do not ask; needed with no terminal")
  .examples("trust", "trust --always ~/work", "trust --revoke")
  .action(async (dir: string | undefined, flags: Flags) => {
    await ensureDaemon();
    const named = dir === undefined ? workspaceAt() : resolve(dir);
    // A folder that is gone can still be revoked, and `--always` is for exactly the folder that is named.
    const workspace = isFolder(named) && !flags.always ? workspaceAt(named) : named;
    if (!flags.revoke) return grant(workspace, flags);
    const { coveredBy } = workspace === named ? {} : await get<TrustReport>("/api/trust", { path: named });
    return revoke(coveredBy === realPath(named) ? named : workspace);
  });

function showEntry(entry: TrustReport["entries"][number]): string[] {
  const { name, approved, shown, changes, problem, lostGuards = [] } = entry;
  const state = approved ? "already approved" : changes ? "changed" : "new";
  const changed = changes?.flatMap(({ field, before, after }) => [
    ...(before === undefined ? [] : [`  - ${field}: ${before}`]),
    ...(after === undefined ? [] : [`  + ${field}: ${after}`]),
  ]);
  const same = Object.entries(shown).filter(([field]) => !changes?.some((change) => change.field === field));
  return [
    `  ${JSON.stringify(name)} (${state})${problem ? `: ${problem}` : ""}`,
    ...same.map(([field, value]) => `    ${field}: ${value}`),
    ...(changed ?? []),
    ...lostGuards.map((lost) => `  ! ${showLostGuards(lost)}`),
    // A name from the file must not be able to forge a line.
  ].map((line) => line.replace(/[\r\n]/g, (end) => JSON.stringify(end).slice(1, -1)));
}

async function grant(path: string, { always, yes }: Flags): Promise<void> {
  const { file, entries, digest, error } = await get<TrustReport>("/api/trust", { path });
  if (error && !always) throw new Fault("invalid_config", `${error}; fix the file, then approve it`);
  const lines = entries.length ? [file, ...entries.flatMap(showEntry)] : [`${file} names no servers.`];
  const covered = always
    ? "Whatever this folder and its subfolders declare later runs"
    : entries.length
      ? "These run"
      : "Your global servers may run this folder's programs";
  await confirm(lines, `${covered} with your permissions. Approve?`, yes);
  const report = await waiting("Approving", post<TrustReport>("/api/trust", { path, trusted: true, always, digest }));
  // Listing fetches the catalogs, so that the first agent here does not wait for them.
  const listing = await fetchListing(await attach(report.path));
  print(report, [
    ...showGroup(listing, "workspace"),
    always
      ? `Trusted ${report.path}, its subfolders and later edits.`
      : "Approved. A new or changed entry will need approval again.",
  ]);
}

async function revoke(folder: string): Promise<void> {
  const report = await post<TrustReport>("/api/trust", { path: folder, trusted: false });
  const { path, coveredBy, sharedWith, entries } = report;
  const stillTrusted = (reason: string, by: string) =>
    new Fault("invalid_request", `${path} ${reason} ${by}`, { fix: { args: ["trust", "--revoke", by] } });
  if (coveredBy) throw stillTrusted("is still trusted as part of", coveredBy);
  if (sharedWith && entries.some(({ approved }) => approved))
    throw stillTrusted("is a worktree, and still has the approvals of", sharedWith);
  print(report, `${path} is no longer trusted.`);
}
