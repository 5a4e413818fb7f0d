import type { Channel } from "./channel.js";
import type { Environment } from "./resolve/environment.js";
import type { Fields, OAuthFields } from "./file/fields.js";
import type { Mask } from "./secrets/mask.js";
import type { Skip, Supplied } from "./resolve/variables.js";

export const GROUPS = ["global", "workspace", "manual"] as const;
export type Group = (typeof GROUPS)[number];

export interface Command {
  transport: "stdio";
  command: string;
  args: string[];
  cwd: string;
  /** The entry's variables. `null` unsets one. */
  env: Record<string, string | null | undefined>;
  /** The variables that launchers need. They differ between shells, so a catalog's identity leaves them out. */
  launcher: Environment;
  /** The stamp of a `module` entry's file, so that a change to the file restarts the server. */
  module?: string;
}

/** A server in the daemon's own process. */
export interface Local {
  transport: "local";
  open: () => Promise<Channel>;
  /** How many times `open` was called. */
  opened: number;
}

export interface RemoteLaunch {
  transport: "streamable-http" | "sse";
  url: string;
  headers: Record<string, string>;
  /** `false` if nobody is to log in. Absent, a login is offered when the server asks for one. */
  oauth?: OAuth | false;
  network?: "public";
}

/** `scopes` are joined by spaces, as OAuth writes them. */
export type OAuth = Omit<OAuthFields, "scopes"> & { scopes?: string };

/** A server that can be mounted: normalised, with its variables resolved. */
export interface Entry {
  name: string;
  group: Group;
  fields: Fields;
  scope: NonNullable<Fields["scope"]>;
  launch: Command | RemoteLaunch | Local;
  /** Equal exactly when the running server would be the same. */
  key: string;
  /** The digest of what a workspace entry's approval covers. */
  fingerprint?: string;
  mask: Mask;
  supplied: Supplied[];
}

export interface Skipped {
  name: string;
  group: Group;
  skip: Skip;
}

export type Resolved = Entry | Skipped;
