import type { IncomingMessage } from "node:http";
import { ToolFilter } from "../mounts/policy/tool-filter.js";
import { asBytes, toText } from "../protocol/json/bytes.js";
import { workspaceOf } from "../util/paths.js";

/** Which session a request asks for, and which of its tools, by its URL or its headers. */
export interface Address {
  name: string | undefined;
  /** A real path. */
  workspace: string | undefined;
  filter: ToolFilter;
}

const REMEMBERED_MS = 1000;

/**
 * Reads addresses. Modern clients repeat theirs with every request, so each is remembered for a moment. That is worth
 * 5 to 13% of their small calls, even with no workspace to look up.
 */
export class Addresses {
  readonly #recent = new Map<string, Address>();

  of({ url = "", headers }: IncomingMessage): Address {
    const session = String(headers["patchbay-session"] ?? "");
    const folder = String(headers["patchbay-workspace"] ?? "");
    const key = session || folder ? `${url}\n${session}\n${folder}` : url;
    let address = this.#recent.get(key);
    if (address) return address;
    const query = new URLSearchParams(/\?(.*)/.exec(url)?.[1]);
    const path = query.get("workspace") || toText(asBytes(folder));
    address = {
      name: query.get("session") || toText(asBytes(session)) || undefined,
      filter: new ToolFilter(query.toString()),
      workspace: path ? workspaceOf(path) : undefined,
    };
    if (!this.#recent.size) setTimeout(() => this.#recent.clear(), REMEMBERED_MS).unref();
    this.#recent.set(key, address);
    return address;
  }
}
