import { isAbsolute } from "node:path";
import type { TokenRecord } from "../../state/token-files.js";
import { type Clock, fromEpoch } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { isWithin, realPath, resolvedPath, workspaceOf } from "../../util/paths.js";
import { ToolGlobs } from "./tool-filter.js";

/** Whose token a request has. */
export interface Bearer {
  /** The token's name. With `--no-auth`, a request may have none. */
  readonly name: string | undefined;
  /** The admin token opens every folder. */
  readonly isAdmin: boolean;
  /** Set if the token is a restricted one. */
  readonly token: RestrictedToken | undefined;
}

export const deadToken = (): Fault =>
  new Fault(
    "unauthorized",
    "this restricted token has expired, was revoked or is unknown here; `patchbay token create` makes a new one",
  );

/** A narrower agent token. Its limits hold for everything in the sessions that it opens, which no other token enters. */
export class RestrictedToken {
  /** Unlike its name, this is never that of another token. */
  readonly id: string;
  readonly name: string;
  /** A real path. Every session of the token has this workspace. */
  readonly workspace: string | undefined;
  readonly tools: ToolGlobs | undefined;
  readonly readOnly: boolean;
  /** The expiry on the monotonic clock, so that setting the date back lengthens nothing. */
  readonly #deadline: number;
  #state: "live" | "ended" = "live";

  /** Throws if the globs are invalid. */
  constructor(
    readonly record: TokenRecord,
    private readonly clock: Clock,
  ) {
    const { hash, name, workspace, tools, readonly, createdAt, expiresAt = Infinity } = record;
    this.id = hash.slice(0, 32);
    this.name = name;
    this.workspace = workspace;
    this.tools = tools && new ToolGlobs(tools);
    this.readOnly = readonly;
    this.#deadline = Math.min(fromEpoch(clock, expiresAt), clock.now() + expiresAt - createdAt);
  }

  /** In milliseconds. The date counts too, since the monotonic clock stands still while a machine sleeps. */
  get timeLeft(): number {
    const { expiresAt } = this.record;
    return expiresAt === undefined ? Infinity : Math.min(expiresAt - Date.now(), this.#deadline - this.clock.now());
  }

  get isLive(): boolean {
    return this.#state === "live" && this.timeLeft > 0;
  }

  /** Whether it has limits on tools, and so may not reach every server. */
  get limitsTools(): boolean {
    return this.tools !== undefined || this.readOnly;
  }

  /** For the store alone. */
  end(): void {
    this.#state = "ended";
  }

  /**
   * A token is refused once it has expired or was revoked, and while a link has its workspace's place. Ask for every
   * request, and again after a wait: a server that starts in a session which is already open would follow that link.
   */
  refusal(): Fault | undefined {
    const { workspace } = this;
    if (!this.isLive) return deadToken();
    if (workspace === undefined || realPath(workspace) === workspace) return undefined;
    return new Fault("forbidden", `this token's workspace, ${JSON.stringify(workspace)}, now leads to another folder`);
  }

  /** Throws the token's refusal, if there is one. */
  check(): void {
    const refusal = this.refusal();
    if (refusal) throw refusal;
  }

  allows(exposed: string, isReadOnly: boolean | undefined): boolean {
    return (!this.readOnly || isReadOnly === true) && this.tools?.matches(exposed) !== false;
  }
}

/**
 * The workspace of a client whose token is confined to `own`, and which names the folder `named`. A folder inside gives
 * `own` too: as a workspace of its own, it would escape the entries and switches that `own` has.
 */
export function confinedWorkspace(own: string, named: string | undefined): string {
  // This comes before the look at the folder, so that the answer does not tell what exists outside.
  if (named && isAbsolute(named) && !isWithin(own, resolvedPath(named)))
    throw new Fault("forbidden", `this token opens ${JSON.stringify(own)} alone; name that workspace, or none`);
  workspaceOf(named || own);
  return own;
}
