import { LISTING } from "../mounts/listing.js";
import type { Mounts } from "../mounts/mounts.js";
import type { SwitchScope } from "../mounts/reconcile/permissions.js";
import type { MountSet } from "../mounts/sessions/mount-set.js";
import { Fault, type FaultCode } from "../util/fault.js";
import { digest } from "../util/hash.js";
import { isFolder, workspaceOf } from "../util/paths.js";
import { about, closed, flag, listOf, name, text, type Valid } from "../util/schema.js";
import { type Routes, server, sessionId } from "./schema.js";

const change = closed(
  {
    name: about(text, "The tool's own name; empty for the server's instructions"),
    before: about(text, "The definition approved before, if any"),
    after: text,
  },
  "name",
  "after",
);
const CHANGES = closed(
  { server: text, digest: about(text, "Names these changes"), changes: listOf(change) },
  "server",
  "digest",
  "changes",
);

export type Changes = Valid<typeof CHANGES>;

/** What waits for approval in a pinned server, and the same as it is shown. */
async function pinChangesOf(set: MountSet, serverName: string) {
  await set.view.whenLoaded();
  const mount = set.requireMount(serverName);
  const { name, fields, mask } = mount.entry;
  if (!fields.pin) throw new Fault("invalid_request", `${name} is not pinned; give its entry "pin": true`);
  const changes = set.view.pinChanges(mount);
  const masked = changes.map(({ name, before, after }) => ({
    name,
    before: before && mask.text(before),
    after: mask.text(after),
  }));
  return { mount, changes, shown: { server: name, digest: digest(changes), changes: masked } };
}

export const controlRoutes: Routes<{ mounts: Mounts }> = (app, { mounts }, done) => {
  const errors: FaultCode[] = ["unknown_session", "unknown_server", "storage_failed"];
  const toggle = {
    summary: "Switch a server or one of its tools on or off",
    body: closed(
      {
        server,
        tool: name,
        enabled: flag,
        sessionId: about(name, "For this session alone; by default for everyone"),
        workspace: about(name, "Instead of a session: for every session in this folder or below it"),
      },
      "server",
      "enabled",
    ),
    response: { 200: LISTING },
  };
  const toggleErrors: FaultCode[] = [...errors, "unknown_tool", "workspace_not_found", "limit_reached"];
  app.post("/api/toggle", { schema: { ...toggle, errors: toggleErrors } }, ({ body }) => {
    const { sessionId: id, workspace, tool, enabled } = body;
    const apply = async (scope: SwitchScope, set: MountSet) => {
      await mounts.permissions.toggle(scope, body, enabled);
      return mounts.loadedListing(set);
    };
    if (workspace === undefined)
      return apply(
        id === undefined ? { is: "everyone" } : { is: "session", session: mounts.sessions.get(id) },
        mounts.use(id),
      );
    if (id !== undefined) throw new Fault("invalid_request", 'give either "sessionId" or "workspace", not both');
    // A switch outlives its folder, and can still be removed.
    if (enabled && !isFolder(workspace) && mounts.global.switches.ownOf(workspace).length)
      return apply({ is: "workspace", folder: workspace }, mounts.global);
    const folder = workspaceOf(workspace);
    return mounts.visit(folder, async (set) => {
      // Only a tool's name needs a catalog.
      if (tool !== undefined) await set.view.whenLoaded();
      return apply({ is: "workspace", folder }, set);
    });
  });

  const response = { 200: CHANGES };
  const show = {
    summary: "A pinned server's tools that are new or changed",
    querystring: closed({ server, sessionId }, "server"),
  };
  app.get("/api/approve", { schema: { ...show, response, errors } }, async ({ query }) => {
    return (await pinChangesOf(mounts.use(query.sessionId), query.server)).shown;
  });

  const approve = {
    summary: "Accept a pinned server's new and changed tools",
    body: closed(
      { server, sessionId, digest: about(text, "Refuse if the changes are no longer those shown") },
      "server",
    ),
  };
  app.post("/api/approve", { schema: { ...approve, response, errors } }, async ({ body }) => {
    const set = mounts.use(body.sessionId);
    const { mount, changes, shown } = await pinChangesOf(set, body.server);
    if ((body.digest ?? shown.digest) !== shown.digest)
      throw new Fault("invalid_request", "the tools changed again since they were shown; look at them again");
    mounts.permissions.approvePins(set, mount, changes);
    return shown;
  });
  done();
};
