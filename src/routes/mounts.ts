import { randomId } from "../util/hash.js";
import { about, closed, flag, mapOf, name, oneOf, text } from "../util/schema.js";
import { LISTING, listingOf, settledListing } from "../mounts/listing.js";
import { workspaceOf } from "../mounts/sessions.js";
import { add, mount, refresh, startAll, steer, unload } from "../mounts/writes.js";
import { LEAVE, route, sessionId } from "./route.js";

const STEERING = {
  connect: "Start a server now, and keep it running",
  disconnect: "Stop a server; its next call starts it again",
  restart: "Stop a server, start it again and fetch its catalog anew",
};

export const MOUNT_ROUTES = [
  route(
    {
      method: "GET",
      url: "/api/mounts",
      summary: "The listing, after a look at the files on disk",
      input: closed({ sessionId, workspace: about(name, "Instead of a session: what a new one there would get") }),
      output: LISTING,
      errors: ["unknown_session", "workspace_not_found", "limit_reached"],
    },
    async (input, { hub }) => {
      if (input.sessionId === undefined && input.workspace !== undefined)
        return hub.visit(workspaceOf(input.workspace), settledListing);
      const session = hub.session(input.sessionId);
      hub.look(session);
      return listingOf(session);
    },
  ),

  route(
    {
      method: "POST",
      url: "/api/mount",
      summary: "Open a named session",
      input: closed({
        workspace: about(name, "An absolute path"),
        sessionId: about(name, "Its name; a new one by default"),
        env: about(mapOf(text), "Stands in for the daemon's environment for the session's own entries; never stored"),
        start: about(flag, "Start every server, and fail unless all run"),
      }),
      output: LISTING,
      errors: ["workspace_not_found", "workspace_mismatch", "limit_reached", "mount_failed", "storage_failed"],
    },
    async (input, { hub, request }) => {
      const workspace = input.workspace === undefined ? undefined : workspaceOf(input.workspace);
      const session = mount(hub, input.sessionId ?? randomId(8), workspace, input.env);
      if (input.start) await startAll(session);
      const query = new URLSearchParams({
        ...(session.workspace && { workspace: session.workspace }),
        session: session.id,
      });
      return { ...(await settledListing(session)), url: `http://${request.host}/mcp?${query.toString()}` };
    },
  ),

  route(
    {
      method: "POST",
      url: "/api/refresh",
      summary: "Reread the files, retry what failed and restore an unloaded workspace",
      input: closed({ sessionId: about(name, "The session; by default every one"), ...LEAVE }),
      output: LISTING,
      errors: ["unknown_session", "agent_running", "storage_failed"],
    },
    async (input, { hub, gone }) => {
      await refresh(hub, input.sessionId, { ...input, gone });
      return settledListing(hub.session(input.sessionId));
    },
  ),

  route(
    {
      method: "POST",
      url: "/api/add",
      summary: "Mount an uploaded .mcp.json in a session",
      input: closed(
        { sessionId: name, name: about(name, "The file's name"), content: about(text, "Its text"), ...LEAVE },
        "sessionId",
        "name",
        "content",
      ),
      output: LISTING,
      errors: ["invalid_config", "unknown_session", "agent_running", "storage_failed"],
    },
    async (input, { hub, gone }) => {
      await add(hub, input.sessionId, input.name, input.content, { ...input, gone });
      return settledListing(hub.session(input.sessionId));
    },
  ),

  route(
    {
      method: "POST",
      url: "/api/unload",
      summary: "Drop a session's workspace or manual group",
      input: closed({ sessionId: name, group: oneOf("workspace", "manual", "global"), ...LEAVE }, "sessionId", "group"),
      output: LISTING,
      errors: ["unknown_session", "agent_running", "storage_failed"],
    },
    async (input, { hub, gone }) => {
      await unload(hub, input.sessionId, input.group, { ...input, gone });
      return settledListing(hub.session(input.sessionId));
    },
  ),

  ...(["connect", "disconnect", "restart"] as const).map((action) =>
    route(
      {
        method: "POST",
        url: `/api/${action}`,
        summary: STEERING[action],
        input: closed({ server: about(name, "Its name or mount name"), sessionId, ...LEAVE }, "server"),
        output: LISTING,
        errors: ["unknown_session", "unknown_server", "agent_running"],
      },
      async (input, { hub, gone }) => {
        const session = hub.session(input.sessionId);
        session.touch();
        await steer(hub, session, input.server, action, { ...input, gone });
        return listingOf(session);
      },
    ),
  ),
];
