import { about, closed, flag, mapOf, name, text } from "../util/schema.js";
import { workspaceOf } from "../mounts/sessions.js";
import { mount } from "../mounts/writes.js";
import { Fault } from "../util/fault.js";
import { route } from "./route.js";
import { EventStream } from "../http/event-stream.js";

export const ATTACH = route(
  {
    method: "POST",
    url: "/api/attach",
    summary: "Open a named session that lasts as long as this request; the stream ends with the session or the daemon",
    input: closed(
      {
        sessionId: name,
        workspace: about(name, "An absolute path"),
        env: about(mapOf(text), "Stands in for the daemon's environment for the session's own entries; never stored"),
        keep: about(flag, "Leave the session when the request is hung up"),
      },
      "sessionId",
    ),
    output: "text/event-stream",
    errors: ["workspace_not_found", "workspace_mismatch", "limit_reached", "storage_failed", "unavailable"],
  },
  ({ sessionId, workspace: path, env, keep }, { hub, reply, gone, outbound }) => {
    if (hub.draining) throw new Fault("unavailable", "the daemon is shutting down; try again shortly");
    if (gone()) throw new Fault("cancelled", "the request was given up");
    const workspace = path === undefined ? undefined : workspaceOf(path);
    const session = hub.sessions.named(sessionId, workspace, env && { env });
    // One that sleeps is left to its client's first request, which tells what its servers may be offered.
    if (session.groups) mount(hub, sessionId, workspace, env);
    else hub.look(session);

    session.transient = !keep;
    session.holders++;
    hub.sessions.saveQuietly(session);

    const stream = new EventStream(reply.hijack().raw, outbound);
    const follow = () => (session.ended ? stream.end() : undefined);
    hub.events.on("session", follow);
    reply.raw.once("close", () => {
      hub.events.off("session", follow);
      session.holders--;
      // A session outlives a shutdown, so that its holder can come back to it before it is idle.
      if (!keep && !session.ended && !hub.draining) hub.sessions.end(session);
    });
  },
);
