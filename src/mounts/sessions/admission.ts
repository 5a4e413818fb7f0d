import { existsSync } from "node:fs";
import { join } from "node:path";
import { unnamedFolder } from "../../config/trust/named-folders.js";
import { Fault } from "../../util/fault.js";
import type { Bearer } from "../policy/token.js";
import type { Session } from "./session.js";
import type { SessionStore } from "./store.js";

/** The session that an MCP client asks for. */
export interface ClientAddress {
  name: string | undefined;
  /** A real path. */
  workspace: string | undefined;
  /** The workspace of the folder that a client was started in, if it names none. It counts for a new named session. */
  startedIn?: string | undefined;
  bearer: Bearer;
}

/** Decides which session an MCP client gets, by its address and its token. */
export class Admission {
  /** The unnamed sessions whose workspace has been found to be open to agents. */
  readonly #admitted = new WeakSet<Session>();

  /** `isNamed`: whether an admin has named a folder. */
  constructor(
    private readonly sessions: SessionStore,
    private readonly isNamed: (folder: string) => boolean,
  ) {}

  /**
   * Returns the session of an MCP client, and opens it if need be. `program` is a modern client's. Throws if the client's
   * token does not open the folder or the session.
   */
  sessionFor(address: ClientAddress, program?: string): Session {
    const { sessions } = this;
    const { name, workspace, bearer } = address;
    const { token } = bearer;
    if (name !== undefined) {
      const named = this.#named(name, address);
      if (program && named.clients.noteProgram(program)) named.saveSoon();
      return named;
    }
    const known = program === undefined ? undefined : sessions.findShared(program, workspace, token);
    if (known && this.#admitted.has(known)) return known;
    this.#admit(workspace, bearer);
    const session =
      program === undefined ? sessions.private(workspace, token) : sessions.shared(program, workspace, token);
    if (!bearer.isAdmin) this.#admitted.add(session);
    return session;
  }

  #named(name: string, { workspace: given, startedIn, bearer }: ClientAddress): Session {
    const { sessions } = this;
    const { token } = bearer;
    const known = sessions.findNamed(name, token);
    // The client means to join that session, so one of its own under the same name would mislead it.
    if (token && !known && sessions.findNamed(name))
      throw new Fault("forbidden", `this token did not open the session ${JSON.stringify(name)}; choose another name`);
    const workspace = given ?? (known ? undefined : this.#implied(startedIn));
    // Whoever may join a named session gains nothing by repeating its workspace.
    if (known?.config.workspace !== workspace) this.#admit(workspace, bearer);
    return sessions.named(name, workspace, undefined, false, token);
  }

  /** A client does without a folder that is closed to it, unless entries there may be meant to hide global servers. */
  #implied(folder: string | undefined): string | undefined {
    return folder && (this.isNamed(folder) || existsSync(join(folder, ".mcp.json"))) ? folder : undefined;
  }

  #admit(workspace: string | undefined, { isAdmin, token }: Bearer): void {
    if (workspace !== undefined && !isAdmin && workspace !== token?.workspace && !this.isNamed(workspace))
      throw unnamedFolder(workspace);
  }
}
