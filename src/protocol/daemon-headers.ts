/** On a REST response: the daemon's version, and its process id. */
export const VERSION_HEADER = "patchbay-version";
export const PID_HEADER = "patchbay-pid";

/**
 * Identifies the daemon that a bridge has sent its environment: in the answer to its attach, and then on its requests.
 * Where either side is of an earlier release, it is that daemon's process id.
 */
export const ATTACHED_HEADER = "patchbay-attached-to";

/** Makes a GET of `/mcp` hold its session, for a bridge with a restricted token. Its value has options, as a query. */
export const HOLD_HEADER = "patchbay-hold";

/** From a client with a restricted token that names no workspace: that of the folder it runs in, URL-encoded. */
export const STARTED_IN_HEADER = "patchbay-started-in";
