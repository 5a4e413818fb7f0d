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
  /** What the entry sets, or with null unsets. */
  env: Record<string, string | null | undefined>;
  /** What launchers need. It differs from shell to shell, and is no part of a catalog's identity. */
  launcher: Environment;
  /** Of a `module` entry, whose host this runs: the state of its file, so that a change is a new launch. */
  module?: string;
}

/** A server in the daemon's own process. */
export interface Local {
  transport: "local";
  open: () => Promise<Channel>;
  /** How often it was opened. */
  opened: number;
}

export interface Remote {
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
  launch: Command | Remote | Local;
  /** Equal exactly when the running server would be the same. */
  key: string;
  /** Of a workspace entry: what its approval covers. */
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
