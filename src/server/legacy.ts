import type { IncomingHttpHeaders } from "node:http";
import type { Hub } from "../mounts/hub.js";
import type { ClientRecord } from "../mounts/records.js";
import { LISTS } from "../protocol/capabilities.js";
import { toText } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import { readLevel } from "../protocol/log-levels.js";
import { type Message, required } from "../protocol/messages.js";
import { GATEWAY, LEGACY, MODERN, NEWEST_LEGACY } from "../protocol/versions.js";
import { Fault } from "../util/fault.js";
import type { Address } from "./address.js";
import { LegacyClient, LegacyRequest } from "./client.js";
import { greeting, serveShared } from "./methods.js";
import { BatchReply, type Reply } from "./reply.js";

/** What is stored of a client's greeting. */
const MAX_GREETING = 65_536;

/** The endpoint as clients of 2024-11-05 to 2025-11-25 see it. */
export class LegacyEdge {
  private readonly clients = new WeakMap<ClientRecord, LegacyClient>();

  constructor(private readonly hub: Hub) {}

  async initialize(id: Json, params: Json, { name, workspace, narrowing }: Address, reply: Reply): Promise<void> {
    const { sessions } = this.hub;
    const asked = required(params, "protocolVersion");
    const capabilities = params.get("capabilities") ?? Json.EMPTY;
    const info = params.get("clientInfo");
    if (!capabilities.isObject) throw new Fault("invalid_params", '"capabilities" must be an object');
    if (capabilities.text.length > MAX_GREETING)
      throw new Fault("too_large", `"capabilities" is larger than ${MAX_GREETING} bytes`);
    const record = {
      version: LEGACY.find((version) => version === asked) ?? NEWEST_LEGACY,
      narrowing: narrowing.query || undefined,
      capabilities: toText(capabilities.text),
      info: info && info.text.length < MAX_GREETING ? toText(info.text) : undefined,
    };
    const session = name === undefined ? sessions.private(workspace) : sessions.named(name, workspace);
    session.declare(capabilities);
    if (!capabilities.get("roots")) sessions.locate(session);
    const clientId = sessions.addClient(session, record);
    this.clients.set(record, new LegacyClient(clientId, session, record));
    if (session.located) session.touch();
    reply.headers = { "mcp-session-id": clientId };
    reply.answer(id, (await greeting(session)).with({ protocolVersion: Json.of(record.version), serverInfo: GATEWAY }));
  }

  post(messages: Message[], batch: boolean, headers: IncomingHttpHeaders, reply: Reply): void {
    const client = this.clientOf(headers);
    if (batch && client.record.version > "2025-03-26") {
      throw new Fault(
        "invalid_request",
        `protocol version ${client.record.version} has no batches; send each message alone`,
      );
    }
    const requests = messages.filter(({ id, method }) => id && method !== undefined).length;
    const batched = batch ? new BatchReply(reply, requests) : undefined;
    for (const { id, method, params, outcome } of messages) {
      if (method === undefined) {
        if (id && outcome) client.answered(id, outcome);
      } else if (id)
        this.request(method, params, new LegacyRequest(client, id, params, headers, batched?.outlet() ?? reply));
      else this.notice(client, method, params);
    }
    if (!requests) reply.accept();
  }

  listen(headers: IncomingHttpHeaders, reply: Reply): void {
    const client = this.clientOf(headers);
    client.attach(reply);
    const wake = () => client.session.ended || client.session.touch();
    void (client.locate()?.then(wake) ?? wake());
  }

  end(headers: IncomingHttpHeaders): void {
    const { session, clientId } = this.clientOf(headers);
    this.hub.sessions.removeClient(session, clientId);
  }

  private clientOf(headers: IncomingHttpHeaders): LegacyClient {
    const clientId = headers["mcp-session-id"];
    const version = headers["mcp-protocol-version"];
    if (typeof clientId !== "string")
      throw new Fault("invalid_request", "the Mcp-Session-Id header is missing; send initialize first");
    if (typeof version === "string" && !LEGACY.includes(version)) {
      throw new Fault(
        "invalid_request",
        `protocol version ${JSON.stringify(version)} is not supported; use one of ${[MODERN, ...LEGACY].join(", ")}`,
      );
    }
    const session = this.hub.sessions.ofClient(clientId);
    const record = session?.clients.get(clientId);
    if (!session || !record)
      throw new Fault("unknown_session", "this Mcp-Session-Id is unknown or has expired; send initialize again");
    let client = this.clients.get(record);
    if (client) return client;
    // It is back after a restart of the daemon, and anything may have changed.
    this.clients.set(record, (client = new LegacyClient(clientId, session, record)));
    for (const list of LISTS) client.notify(`notifications/${list}/list_changed`, Json.EMPTY);
    if (record.subscriptions?.length) session.touch();
    for (const uri of record.subscriptions ?? []) session.resources.subscribe(client, uri, true).catch(() => {});
    return client;
  }

  private request(method: string, params: Json, request: LegacyRequest): void {
    const { identity: client, outlet } = request;
    client.session.lastSeen = Date.now();
    if (method === "ping") return request.settle(Json.EMPTY);
    client.sendQuestions(outlet);
    const locating = client.locate(outlet);
    if (locating) void locating.then(() => request.abandoned || this.serve(client, method, params, request));
    else this.serve(client, method, params, request);
  }

  private serve(client: LegacyClient, method: string, params: Json, request: LegacyRequest): void {
    try {
      client.session.touch();
      if (method !== "logging/setLevel" && !method.endsWith("subscribe"))
        return serveShared(client.session, method, params, request);
      this.configure(client, method, params).then(
        () => request.settle(Json.EMPTY),
        (error: unknown) => request.settle(Fault.from(error)),
      );
    } catch (error) {
      request.settle(Fault.from(error));
    }
  }

  private async configure(client: LegacyClient, method: string, params: Json): Promise<void> {
    const { session, record } = client;
    if (method === "resources/subscribe") await session.resources.subscribe(client, required(params, "uri"));
    else if (method === "resources/unsubscribe") session.resources.unsubscribe(client, required(params, "uri"));
    else if (method === "logging/setLevel") {
      record.level = readLevel(params.get("level"));
      for (const { upstream } of session.mounts.values()) void upstream.run?.line?.standing.want(record.level);
    } else throw new Fault("unknown_method", `unknown method ${JSON.stringify(method.slice(0, 200))}`);
    record.subscriptions = session.resources.followedBy(client);
    this.hub.sessions.saveQuietly(session);
  }

  private notice({ requests, session }: LegacyClient, method: string, params: Json): void {
    if (method === "notifications/cancelled") {
      const id = params.get("requestId");
      const reason = params.get("reason")?.string ?? "the client cancelled";
      for (const request of requests.all()) {
        if (request.id.text === id?.text || (id?.string !== undefined && request.id.string === id.string))
          request.cancel(reason);
      }
    } else if (method === "notifications/roots/list_changed") {
      for (const { entry, upstream } of session.mounts.values()) {
        const connection = upstream.run?.line?.connection;
        if (entry.scope === "session" && connection?.era === "legacy") void connection.notify(method);
      }
    }
  }
}
