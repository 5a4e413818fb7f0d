import type { Channel } from "./channel.js";
import type { Environment } from "./resolve/environment.js";
import type { Fields, OAuthFields } from "./file/fields.js";
import type { SandboxRules } from "./file/sandbox.js";
import type { Mask } from "./secrets/mask.js";
import type { Secret } from "./secrets/secrets.js";
import type { Approvable } from "./trust/guards.js";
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
  /** The folders to create before the start, if the server runs in one of the gateway's. */
  makeFolders?: string[];
  /** A folder that is emptied before the start. */
  emptyFolder?: string;
  /** The empty folder is given as a git repository, and so is made one. */
  emptyRepository?: boolean;
  /** The stamp of a `module` entry's file, so that a change to the file restarts the server. */
  module?: string;
  /** Of a global `npx`: the folder that it runs in has no say in which package it takes. */
  ignoresProject?: true | undefined;
  sandbox?: Sandbox | undefined;
  /** Once the values of secrets from commands are filled in: their forms, which no file may hold. */
  fetched?: string[];
}

/** A relative path in a sandbox's rules starts at the server's folder. */
export interface Sandbox extends SandboxRules {
  /** The workspace that the server works for, and may write. */
  workspace: string | undefined;
  /** The folder in which its launchers keep what they fetch. */
  cache: string;
  /** What it may read of the gateway's config folder, because its own code lies there. */
  code: string[];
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

/** The secrets from commands that an entry uses. Its `launch` has their placeholders. */
export interface EntrySecrets {
  used: Secret[];
  /**
   * Resolves to the entry as it is run, with their values. Waits for each up to `limit` milliseconds, and asks for no
   * further one after `signal`.
   */
  fill(entry: Entry, limit?: number, signal?: AbortSignal): Promise<Entry>;
}

/** A server that can be mounted: normalised, with its variables resolved. */
export interface Entry {
  name: string;
  group: Group;
  fields: Fields;
  scope: NonNullable<Fields["scope"]>;
  launch: Command | RemoteLaunch | Local;
  /** Equal exactly when the running server would be the same. */
  key: string;
  /** The same global entry as it runs in an empty folder, if it would otherwise run in its workspace or its own folder. */
  preview?: Entry | undefined;
  /** Of a workspace entry that needs approval: what it was judged by. */
  approvable?: Approvable;
  mask: Mask;
  supplied: Supplied[];
  secrets?: EntrySecrets | undefined;
}

export interface Skipped {
  name: string;
  group: Group;
  skip: Skip;
  /** The entry's `prefix`, by which a call of one of its tools is recognised. */
  prefix?: string | undefined;
  approvable?: Approvable;
}

export type Resolved = Entry | Skipped;
