import type { Bytes } from "../../protocol/json/bytes.js";
import { LISTS } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { META } from "../../protocol/meta-keys.js";
import { type Message, notification, readMessage } from "../../protocol/messages.js";
import { type ParamHeader, requestHeaders, paramHeadersOf } from "../../protocol/param-headers.js";
import { restBytes, withQuery } from "../daemon/client.js";
import type { Link } from "./link.js";
import type { Headers } from "./trip.js";

export const versionOf = ({ params }: Message): Json | undefined => params.get("_meta")?.get(META.version);

/** What a modern request needs over HTTP and not over stdio: headers that repeat its body. */
export class ModernHeaders {
  private mirrors = new Map<string | undefined, ParamHeader[]>();

  constructor(private readonly link: Link) {}

  of(message: Message): Headers {
    const { method = "", params } = message;
    const mirrors = method === "tools/call" ? this.mirrors.get(params.get("name")?.string) : undefined;
    return { "mcp-protocol-version": versionOf(message)?.string ?? "", ...requestHeaders(method, params, mirrors) };
  }

  /** Looks up which arguments the tools repeat. True if that gives this call other headers than were `sent`. */
  async learn(message: Message, sent: Headers): Promise<boolean> {
    const { common, attachment } = this.link;
    const listed = await restBytes(common, "GET", withQuery("/api/tools", { sessionId: attachment.sessionId }));
    this.mirrors = new Map(
      listed.get("tools")?.items.map((tool) => [tool.get("name")?.string, mirrorsIn(tool.get("inputSchema"))]),
    );
    return JSON.stringify(this.of(message)) !== JSON.stringify(sent);
  }
}

function mirrorsIn(schema = Json.EMPTY): ParamHeader[] {
  try {
    return paramHeadersOf(schema);
  } catch {
    return [];
  }
}

/**
 * Makes one stream of a `subscriptions/listen` that is sent to one daemon after another. The end of each is kept from
 * the client, and a later acknowledgement becomes the news that the lists may have changed.
 */
export function seamless(write: (text: Bytes) => void): (text: Bytes) => void {
  let acknowledged = false;
  return (text) => {
    const { method, params } = readMessage(new Json(text));
    if (method === undefined) return;
    if (method !== "notifications/subscriptions/acknowledged") return write(text);
    if (!acknowledged) write(text);
    for (const list of acknowledged ? LISTS : []) {
      if (params.get("notifications")?.get(`${list}ListChanged`))
        write(notification(`notifications/${list}/list_changed`, params.with({ notifications: undefined })));
    }
    acknowledged = true;
  };
}
