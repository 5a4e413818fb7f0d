import { type Environment, withNode } from "../../config/resolve/environment.js";
import { HOLD_HEADER, STARTED_IN_HEADER } from "../../protocol/daemon-headers.js";
import { locate, send, withQuery } from "../daemon/client.js";
import type { Holder } from "./link.js";

/** `keep`: the session outlasts the bridge. `awaitsRoot`: its workspace is to come from its client's first root. */
type HoldOptions = { keep: boolean; awaitsRoot: boolean | undefined };

/** Holds a session by `POST /api/attach`, which lends it the agent's environment and names its folder. */
export const adminHolder = (
  body: HoldOptions & {
    sessionId: string;
    workspace: string | undefined;
    server: string | undefined;
    env: Environment;
  },
): Holder => ({
  isRestricted: false,
  locate: () => locate(),
  // The daemon would add its own Node, which an upgrade may have removed.
  hold: (daemon) => send(daemon, "POST", "/api/attach", { ...body, env: withNode(body.env) }),
});

export const startedInHeader = (folder: string | undefined): Record<string, string> =>
  folder === undefined ? {} : { [STARTED_IN_HEADER]: encodeURIComponent(folder) };

/** Holds a session at `/mcp`, with a restricted token and nothing else. */
export const restrictedHolder = (token: string, startedIn: string | undefined, options: HoldOptions): Holder => ({
  isRestricted: true,
  async locate() {
    const daemon = await locate(token);
    return { ...daemon, headers: { ...daemon.headers, ...startedInHeader(startedIn) } };
  },
  hold(daemon, path) {
    const headers = { ...daemon.headers, [HOLD_HEADER]: withQuery("", options).slice(1) };
    return send({ ...daemon, headers }, "GET", path);
  },
});
