import type { Entry } from "../../config/entry.js";
import type { Json } from "../../protocol/json/json.js";
import type { Client } from "../../transports/rpc/request.js";

/** Mounts whose specs have the same entry key, server key and client capabilities are served by one upstream. */
export interface UpstreamSpec {
  entry: Entry;
  /** The entry's name and who shares its server. An upstream starts only after earlier ones with this key have stopped. */
  serverKey: string;
  /** The workspace that the server runs for, unless all share it. */
  workspace?: string | undefined;
  /** The client capabilities that are declared to the server. */
  clientCapabilities: Json;
  /** A server that can ask for roots has a catalog for each workspace, or for each session that has none. */
  catalogScope: string | undefined;
  /** The server's root if its client gives none. */
  root: string | undefined;
  /**
   * The same global server in an empty folder. It serves no call, and its catalog stands in for this upstream's until
   * the server has run in this workspace.
   */
  preview?: UpstreamSpec | undefined;
  /** Of a server with a preview and a workspace: what may start it there. In one that is not trusted, lists may not. */
  startedBy?: "lists too" | "calls alone" | undefined;
}

export const previewKey = (server: string): string => `preview\0${server}`;

/** A session, or a server that only sessions keep running. At `--max-processes` the quietest gives way. */
export interface Yielding {
  /** How long it has had no request, or `undefined` if it cannot give way now. */
  readonly silence: number | undefined;
  giveWay(): void;
}

/** A set of mounts, as its upstreams see it. An upstream holds its preview in the same way. */
export interface Holder extends Yielding {
  /** True for the mounts that belong to no session. */
  readonly isGlobal: boolean;
  /** A catalog or a status may have changed. `notification` is the `upstream`'s own word for it, to be passed on. */
  changed(notification?: string, upstream?: object): void;
  /** Its session's token has limits on tools, so it starts no `eager` server unasked. */
  readonly isRestricted?: boolean;
  soleClient(upstream: object): Client | undefined;
}

/** The time for which a server keeps what calls have left in it: a process's life, or a remote server's session. */
export interface ServerLife {
  /** Why it ended, or is about to. */
  endedBy?: string;
}
