import { listChangedMethod, LISTS } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { type Message, notification, readMessage, request } from "../../protocol/messages.js";
import { META } from "../../protocol/meta-keys.js";
import { type ParamHeader, paramHeadersOf, requestHeaders } from "../../protocol/param-headers.js";
import { MODERN } from "../../protocol/versions.js";
import { api, withQuery } from "../daemon/client.js";
import { type Headers, httpCall, type Write } from "./http-call.js";
import type { AttachedDaemon } from "./link.js";

const versionOf = ({ params }: Message): Json | undefined => params.get("_meta")?.get(META.version);

/** Fetches the session's tools, for the sake of a call that lacked headers. */
export type ListTools = (endpoint: AttachedDaemon, call: Message) => Promise<Json[] | undefined>;

/** REST also lists the tools that search mode leaves out. */
export const listByRest =
  (sessionId: string): ListTools =>
  async () =>
    (await api("GET", withQuery("/api/tools", { sessionId }))).get("tools")?.items;

/** For a token that opens `/mcp` alone. */
export const listByMcp: ListTools = async (endpoint, call) => {
  const method = "tools/list";
  const params = Json.object({ _meta: call.params.get("_meta") });
  const headers = { ...headersOf({ ...call, method, params }), accept: "application/json" };
  const { body } = await httpCall(endpoint, request(Json.of(method).text, method, params), headers, () => {}).result;
  return body && Json.parse(body, Infinity, false).get("result")?.get("tools")?.items;
};

const headersOf = (message: Message, declared?: ParamHeader[]): Headers => ({
  "mcp-protocol-version": versionOf(message)?.string ?? (message.id ? "" : MODERN),
  ...requestHeaders(message.method ?? "", message.params, declared),
});

/** What a modern request needs over HTTP and not over stdio: headers that repeat parts of its body. */
export class ModernHeaders {
  #byTool = new Map<string | undefined, ParamHeader[]>();

  constructor(private readonly listTools: ListTools) {}

  /** A modern client's notification names no version, and is known by there being no legacy session. */
  isModern(message: Message, hasLegacySession: boolean): boolean {
    const { id, method } = message;
    return !!versionOf(message) || (!id && method !== undefined && !hasLegacySession);
  }

  of(message: Message): Headers {
    const { method, params } = message;
    const declared = method === "tools/call" ? this.#byTool.get(params.get("name")?.string) : undefined;
    return headersOf(message, declared);
  }

  /** Fetches the tools' parameter headers. Returns true if this call now gets other headers than were `sent`. */
  async refresh(endpoint: AttachedDaemon, message: Message, sent: Headers): Promise<boolean> {
    const tools = await this.listTools(endpoint, message);
    this.#byTool = new Map(tools?.map((tool) => [tool.get("name")?.string, declaredBy(tool)]));
    return JSON.stringify(this.of(message)) !== JSON.stringify(sent);
  }
}

function declaredBy(tool: Json): ParamHeader[] {
  try {
    return paramHeadersOf(tool.get("inputSchema") ?? Json.EMPTY);
  } catch {
    // One tool's invalid declaration must not cost the other tools their headers.
    return [];
  }
}

/**
 * Joins the streams of a `subscriptions/listen` that is sent to one daemon after another. The client sees no stream
 * end, and each later acknowledgement becomes notifications that the lists may have changed.
 */
export function joinStreams(write: Write): Write {
  let acknowledged = false;
  return (text) => {
    const { method, params } = readMessage(new Json(text));
    if (method === undefined) return;
    if (method !== "notifications/subscriptions/acknowledged") return write(text);
    if (!acknowledged) write(text);
    for (const list of acknowledged ? LISTS : []) {
      if (params.get("notifications")?.get(`${list}ListChanged`))
        write(notification(listChangedMethod(list), params.with({ notifications: undefined })));
    }
    acknowledged = true;
  };
}
