import type { IncomingHttpHeaders } from "node:http";
import type { Hub } from "../mounts/hub.js";
import type { Session } from "../mounts/session.js";
import { Json } from "../protocol/json/json.js";
import { readLevel } from "../protocol/log-levels.js";
import { META } from "../protocol/meta-keys.js";
import { checkRequestHeaders } from "../protocol/param-headers.js";
import { LEGACY, MODERN } from "../protocol/versions.js";
import { Fault } from "../util/fault.js";
import type { Address } from "./address.js";
import { listen } from "./listen.js";
import { greeting, serveShared } from "./methods.js";
import { Parking } from "./parking.js";
import type { Reply } from "./reply.js";
import { type Envelope, ModernRequest } from "./request.js";

const SUPPORTED = [MODERN, ...LEGACY];

/** Checks what every modern request must carry. */
function readEnvelope(method: string, params: Json, headers: IncomingHttpHeaders): Envelope {
  const meta = params.get("_meta");
  const requested = meta?.get(META.version)?.string;
  const capabilities = meta?.get(META.capabilities);
  const info = meta?.get(META.client);
  const level = meta?.get(META.level);
  if (requested === undefined) throw new Fault("invalid_params", `params._meta needs the string "${META.version}"`);
  if (headers["mcp-protocol-version"] !== requested) {
    throw new Fault(
      "header_mismatch",
      `the mcp-protocol-version header must repeat the body's version, ${JSON.stringify(requested.slice(0, 50))}`,
    );
  }
  if (requested !== MODERN) {
    const message = `protocol version ${JSON.stringify(requested.slice(0, 50))} is not supported without initialize; use ${MODERN}`;
    throw new Fault("unsupported_version", message, { data: { supported: SUPPORTED, requested } });
  }
  if (!capabilities?.isObject)
    throw new Fault("invalid_params", `params._meta needs the object "${META.capabilities}"`);
  if (info && !info.isObject) throw new Fault("invalid_params", `"${META.client}" must be an object`);
  checkRequestHeaders(headers, method, params);
  return { capabilities, info, level: level && readLevel(level), progressToken: meta?.get("progressToken"), headers };
}

/** The endpoint as clients of 2026-07-28 see it. */
export class ModernEdge {
  private readonly parking: Parking;
  private readonly sessions = new WeakMap<Address, Session>();

  constructor(private readonly hub: Hub) {
    this.parking = new Parking(hub.settings.callTimeout);
  }

  post(id: Json, method: string, params: Json, headers: IncomingHttpHeaders, address: Address, reply: Reply): void {
    const envelope = readEnvelope(method, params, headers);
    const session = this.sessionAt(address);
    session.hasOtherCallers = true;
    session.declare(envelope.capabilities);
    session.touch();
    if (method === "subscriptions/listen") return listen(session, id, params, reply);
    const request = new ModernRequest(session, method, params, this.parking, address.narrowing, {
      id,
      reply,
      ...envelope,
    });
    if (method === "server/discover") {
      void greeting(session).then((result) => request.settle(result.with({ supportedVersions: Json.of(SUPPORTED) })));
    } else if (!this.parking.resume(request)) {
      request.watch();
      serveShared(session, method, params, request);
    }
  }

  private sessionAt(address: Address): Session {
    const { sessions, settings } = this.hub;
    const { name, workspace } = address;
    let session = this.sessions.get(address);
    if (session && !session.ended) return session;
    session = name === undefined ? sessions.shared(workspace ?? settings.workspace) : sessions.named(name, workspace);
    this.sessions.set(address, session);
    return session;
  }
}
