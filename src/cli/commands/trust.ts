import { resolve } from "node:path";
import type { TrustReport } from "../../routes/trust.js";
import { Fault } from "../../util/fault.js";
import { command } from "../command.js";
import { get, post } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/launch.js";
import { fetchListing, ownSession } from "../daemon/session.js";
import { confirm, print, showGroup, waiting } from "../output.js";

interface Flags {
  always?: boolean;
  revoke?: boolean;
  yes?: boolean;
}

export default command("show a workspace's servers, and approve them as they are written now")
  .argument("[dir]", "the workspace", ".")
  .option("--always", "also cover its subfolders and later edits")
  .option("--revoke", "take trust back")
  .option("-y, --yes", "do not ask, even on a terminal")
  .examples("trust", "trust --always ~/work", "trust --revoke")
  .action(async (dir: string, flags: Flags) => {
    await ensureDaemon();
    await (flags.revoke ? revoke(resolve(dir)) : grant(resolve(dir), flags));
  });

async function grant(path: string, { always, yes }: Flags): Promise<void> {
  const { file, entries, error, digest } = await get<TrustReport>("/api/trust", { path });
  if (!entries.length && !error && !always)
    throw new Fault("invalid_config", `${file} names no servers; --always trusts the folder whatever it holds later`);
  const lines = entries.flatMap(({ name, approved, launch = {}, problem }) => [
    `  ${JSON.stringify(name)}${approved ? " (already approved)" : ""}${problem ? `: ${problem}` : ""}`,
    ...Object.entries(launch).map(([field, value]) => `    ${field}: ${JSON.stringify(value)}`),
  ]);
  await confirm([file, ...lines], "These run with your permissions. Approve?", yes);
  const report = await waiting("Approving", post<TrustReport>("/api/trust", { path, trusted: true, always, digest }));
  // Listing fetches the catalogs, so that the first agent here does not wait for them.
  const listing = await fetchListing(await ownSession({}, path));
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
