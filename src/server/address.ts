import type { IncomingMessage } from "node:http";
import { unescape } from "node:querystring";
import { findWorkspace } from "../config/workspace.js";
import { type Bearer, confinedWorkspace } from "../mounts/policy/token.js";
import { FILTER_PARAMETERS, ToolFilter } from "../mounts/policy/tool-filter.js";
import type { ClientAddress } from "../mounts/sessions/admission.js";
import { STARTED_IN_HEADER } from "../protocol/daemon-headers.js";
import { asBytes, toText } from "../protocol/json/bytes.js";
import { Fault } from "../util/fault.js";
import { isFolder, workspaceOf } from "../util/paths.js";

/** Which session a request asks for, and which of its tools, by its URL or its headers. */
export interface Address extends ClientAddress {
  filter: ToolFilter;
}

const SESSION_PARAMETERS = ["session", "workspace", "cwd"];
const PARAMETERS = [...SESSION_PARAMETERS, ...FILTER_PARAMETERS];
const REMEMBERED_MS = 1000;

/** A misspelt `?readonly=` must not give a client every tool. */
function queryOf(url: string, more = ""): URLSearchParams {
  const query = new URLSearchParams(`${/\?(.*)/.exec(url)?.[1] ?? ""}&${more}`);
  const refuse = (reason: string) => new Fault("invalid_request", reason);
  const unknown = [...query.keys()].find((name) => !PARAMETERS.includes(name));
  if (unknown !== undefined)
    throw refuse(`/mcp has no parameter ${JSON.stringify(unknown.slice(0, 100))}; it has ${PARAMETERS.join(", ")}`);
  const repeated = SESSION_PARAMETERS.find((name) => new Set(query.getAll(name)).size > 1);
  if (repeated) throw refuse(`give ?${repeated}= once`);
  return query;
}

/** The workspace that a client names, and that of the folder which it was started in. */
function placeOf(
  { token }: Bearer,
  path: string,
  cwd: string | null,
  start: string,
): Pick<Address, "workspace" | "startedIn"> {
  if (token?.workspace !== undefined) return { workspace: confinedWorkspace(token.workspace, cwd || path) };
  return {
    workspace: cwd ? findWorkspace(workspaceOf(cwd)) : path ? workspaceOf(path) : undefined,
    // The client may run on another machine.
    startedIn: start && isFolder(start) ? workspaceOf(start) : undefined,
  };
}

/**
 * Reads addresses. Modern clients repeat theirs with every request, so each is remembered for a moment. That is worth
 * 5 to 13% of their small calls, even with no workspace to look up.
 */
export class Addresses {
  readonly #recent = new Map<string, Address>();
  readonly #checked = new Set<string>();

  /** For a request whose session is known already. Throws if its URL has a parameter that `/mcp` does not. */
  check({ url = "" }: IncomingMessage): void {
    if (this.#checked.has(url)) return;
    queryOf(url);
    this.#forgetSoon();
    this.#checked.add(url);
  }

  /** Throws for an address that is malformed. */
  of({ url = "", headers }: IncomingMessage, bearer: Bearer): Address {
    const session = String(headers["patchbay-session"] ?? "");
    const folder = String(headers["patchbay-workspace"] ?? "");
    const more = String(headers["patchbay-query"] ?? "");
    const start = bearer.token ? String(headers[STARTED_IN_HEADER] ?? "") : "";
    const key = `${url}\n${session}\n${folder}\n${more}\n${start}\n${headers.authorization}`;
    let address = this.#recent.get(key);
    if (address) return address;
    const query = queryOf(url, more);
    const [path, cwd] = [query.get("workspace") || toText(asBytes(folder)), query.get("cwd")];
    if (path && cwd) throw new Fault("invalid_request", "give either a workspace or ?cwd=, which finds the workspace");
    address = {
      name: query.get("session") || toText(asBytes(session)) || undefined,
      filter: new ToolFilter(query.toString()),
      ...placeOf(bearer, path, cwd, unescape(start)),
      bearer,
    };
    this.#forgetSoon();
    this.#recent.set(key, address);
    return address;
  }

  #forgetSoon(): void {
    if (this.#recent.size || this.#checked.size) return;
    setTimeout(() => [this.#recent, this.#checked].forEach((known) => known.clear()), REMEMBERED_MS).unref();
  }
}
