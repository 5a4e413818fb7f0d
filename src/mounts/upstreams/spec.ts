import type { Entry } from "../../config/entry.js";
import type { Json } from "../../protocol/json/json.js";
import type { Client } from "../../transports/rpc/request.js";

/** Mounts with equal specs are served by one upstream. */
export interface UpstreamSpec {
  entry: Entry;
  /** The entry's name and who shares its server. An upstream starts only after earlier ones with this key have stopped. */
  serverKey: string;
  /** The client capabilities that are declared to the server. */
  clientCapabilities: Json;
  /** A server that can ask for roots has a catalog for each workspace, or for each session that has none. */
  catalogScope: string | undefined;
  /** The server's root if its client has none. */
  root: string | undefined;
}

/** A set of mounts, as its upstreams see it. */
export interface Holder {
  /** The global mounts have none. */
  readonly sessionId: string | undefined;
  /** What the session's clients have declared. */
  readonly clientCapabilities: Json | undefined;
  /** A catalog or a status may have changed. `notification` is the server's own word for it, to be passed on. */
  changed(notification?: string): void;
  soleClient(): Client | undefined;
}
