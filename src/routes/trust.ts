import { about, anyObject, closed, flag, listOf, name, text, type Valid } from "../util/schema.js";
import { shownLaunch } from "../config/trust/shown.js";
import { linkedWorktree } from "../config/trust/worktree.js";
import type { Hub } from "../mounts/hub.js";
import { workspaceOf } from "../mounts/sessions.js";
import { grantTrust, revokeTrust } from "../mounts/writes.js";
import { Fault } from "../util/fault.js";
import { route } from "./route.js";

const entry = closed(
  { name: text, approved: flag, launch: about(anyObject, "As written, with secrets masked"), problem: text },
  "name",
  "approved",
);
const TRUST = closed(
  {
    path: text,
    file: text,
    error: text,
    coveredBy: about(text, "A folder that is trusted as a whole and holds this one"),
    sharedWith: about(text, "Of a linked git worktree: the main checkout's folder, whose approvals count here too"),
    digest: about(text, "Names the entries as they are now"),
    entries: listOf(entry),
  },
  "path",
  "file",
  "digest",
  "entries",
);

export type TrustReport = Valid<typeof TRUST>;

/** Approves one entry, and leaves the others of its file as they are. */
function approveOne({ config, reconciler }: Hub, workspace: string, server: string, seen: string | undefined): void {
  const { source, entries, digest } = config.approvable(workspace);
  const chosen = entries.filter((each) => each.name === server);
  if (source.error || !chosen.length)
    throw new Fault("invalid_config", source.error ?? `${source.file} has no server ${JSON.stringify(server)}`);
  if (seen !== undefined && seen !== digest)
    throw new Fault("invalid_config", `${source.file} changed meanwhile, so nothing was approved; look at it again`);
  config.trust.approve(workspace, chosen, false);
  config.invalidate();
  reconciler.follow(undefined);
}

function reportOf({ config }: Hub, path: string): TrustReport {
  const { source, entries, digest } = config.approvable(path);
  const isTrusted = config.trust.judge(path);
  return {
    path,
    file: source.file,
    error: source.error,
    coveredBy: config.trust.covering(path),
    sharedWith: linkedWorktree(path)?.twin,
    digest,
    entries: entries.map((each) => ({
      name: each.name,
      approved: isTrusted(each),
      launch: each.fields && shownLaunch(each.fields),
      problem: each.problem?.message,
    })),
  };
}

const path = about(name, "The workspace, as an absolute path");

export const TRUST_ROUTES = [
  route(
    {
      method: "GET",
      url: "/api/trust",
      summary: "A workspace's entries, and which are approved",
      input: closed({ path }, "path"),
      output: TRUST,
      errors: ["workspace_not_found"],
    },
    (input, { hub }) => reportOf(hub, workspaceOf(input.path)),
  ),

  route(
    {
      method: "POST",
      url: "/api/trust",
      summary: "Approve a workspace's entries as they are written now, or take trust back",
      input: closed(
        {
          path,
          trusted: flag,
          always: about(flag, "Also cover subfolders and later edits"),
          server: about(name, "Approve this entry alone"),
          digest: about(text, "Refuse if the entries are no longer those shown"),
        },
        "path",
        "trusted",
      ),
      output: TRUST,
      errors: ["workspace_not_found", "invalid_config", "storage_failed"],
    },
    async (input, { hub }) => {
      if (input.server !== undefined && (!input.trusted || input.always))
        throw new Fault("invalid_request", '"server" goes with "trusted": true, and not with "always"');
      // Trust in a folder that is gone can still be taken back.
      const workspace = !input.trusted && hub.config.trust.knows(input.path) ? input.path : workspaceOf(input.path);
      if (input.trusted) {
        if (input.server !== undefined) approveOne(hub, workspace, input.server, input.digest);
        else grantTrust(hub, workspace, input.always ?? false, input.digest);
        await Promise.all(
          hub.awake().flatMap((session) => (session.workspace === workspace && session.view.settled()) || []),
        );
      } else revokeTrust(hub, workspace);
      return reportOf(hub, workspace);
    },
  ),
];
