import type { Config } from "../config/config.js";
import { changesBetween } from "../config/trust/approval.js";
import { LOST_GUARDS, lostGuards } from "../config/trust/lost-guards.js";
import { shownLaunch } from "../config/trust/shown.js";
import { linkedWorktree } from "../config/trust/worktree.js";
import type { Mounts } from "../mounts/mounts.js";
import { showsMounts } from "../mounts/view/names.js";
import { Fault } from "../util/fault.js";
import { workspaceOf } from "../util/paths.js";
import { about, anyObject, closed, flag, listOf, mapOf, name, text, type Valid } from "../util/schema.js";
import type { Routes } from "./schema.js";

const entry = closed(
  {
    name: text,
    approved: flag,
    launch: about(anyObject, "As written, with credentials masked"),
    shown: about(
      mapOf(text),
      "All that an approval covers: launch settings, guards, and the variables that it draws on",
    ),
    changes: about(listOf(closed({ field: text, before: text, after: text }, "field")), "Since it was last approved"),
    lostGuards: about(listOf(LOST_GUARDS), "The guards that it lacks, of each global server that it hides"),
    problem: text,
  },
  "name",
  "approved",
  "shown",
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

function reportOf(config: Config, path: string): TrustReport {
  const { source, entries, digest } = config.approvable(path);
  const isApproved = config.trust.judge(path);
  const nearestVersion = config.trust.nearestVersions(path);
  const hideable = showsMounts(config.settings.toolNames) ? [] : config.globalServers();
  return {
    path,
    file: source.file,
    error: source.error,
    coveredBy: config.trust.covering(path),
    sharedWith: linkedWorktree(path)?.inMainCheckout,
    digest,
    entries: entries.map((each) => {
      const approved = isApproved?.(each) ?? false;
      const before = approved ? undefined : nearestVersion(each);
      const lost = lostGuards(each, hideable);
      return {
        name: each.name,
        approved,
        launch: each.fields && shownLaunch(each.fields),
        shown: each.shown,
        changes: before && changesBetween(before, each),
        lostGuards: lost.length ? lost : undefined,
        problem: each.problem?.message,
      };
    }),
  };
}

const path = about(name, "The workspace, as an absolute path");

export const trustRoutes: Routes<{ mounts: Mounts; config: Config }> = (app, { mounts, config }, done) => {
  const response = { 200: TRUST };
  const show = {
    summary: "A workspace's entries, and which are approved",
    querystring: closed({ path }, "path"),
    response,
  };
  app.get("/api/trust", { schema: { ...show, errors: ["workspace_not_found"] } }, ({ query }) =>
    reportOf(config, workspaceOf(query.path)),
  );

  const change = {
    summary: "Approve a workspace's entries as they are written now, or take trust back",
    body: closed(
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
    response,
  };
  app.post(
    "/api/trust",
    { schema: { ...change, errors: ["workspace_not_found", "invalid_config", "storage_failed"] } },
    async ({ body }) => {
      if (body.server !== undefined && (!body.trusted || body.always))
        throw new Fault("invalid_request", '"server" goes with "trusted": true, and not with "always"');
      // Trust in a folder that is gone can still be taken back.
      const workspace = !body.trusted && config.trust.knows(body.path) ? body.path : workspaceOf(body.path);
      if (body.trusted) await mounts.permissions.trust(workspace, body);
      else await mounts.permissions.revokeTrust(workspace);
      return reportOf(config, workspace);
    },
  );
  done();
};
